// Shows an answer as it arrives: its tokens by origin, its figures and how it ended.

import { byId, count, element } from "./dom.js";
import { clearFindings, percent, showFindings, showProbabilities } from "./findings.js";
import { tell } from "./outcome.js";

const text = byId("answer");
const FIGURES = ["tokens", "saved", "speed", "seconds"];
const ORIGINS = {
  model: "chosen by the model",
  jump: "jumped",
  budget: "closed by the budget",
  conflict: "overruled",
};

export class Answer {
  #started = performance.now();
  #tokens = 0;
  #jumped = 0;
  #work;

  /** `work` is what was sent. */
  constructor(work) {
    this.#work = work;
    text.replaceChildren();
    text.ariaBusy = "true";
    byId("result").classList.toggle("decision", work.kind === "decision");
    for (const id of FIGURES) byId(id).textContent = "–";
    clearFindings();
  }

  /** Takes a streamed chunk's choice. */
  add(choice) {
    const isFollowing = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
    for (const token of choice.tokens ?? []) this.#addToken(token);
    if (this.#tokens) this.#showFigures();
    if (choice.finish_reason) {
      showFindings(choice, this.#work.prompt);
      tell(...ending(choice, this.#work.on_length));
    }
    // Last, since the findings take room from the text.
    if (isFollowing) text.scrollTop = text.scrollHeight;
  }

  /** Takes a decision's answer. */
  decide({ choice, confidence, probabilities }) {
    text.textContent = choice;
    byId("seconds").textContent = this.#seconds.toFixed(2);
    showProbabilities(probabilities);
    tell(`The likeliest option is “${choice}”, at ${percent(confidence)}.`, "good");
  }

  close() {
    text.ariaBusy = "false";
  }

  get #seconds() {
    return (performance.now() - this.#started) / 1000;
  }

  #addToken(token) {
    const span = element("span", token.origin, token.text);
    span.title = ORIGINS[token.origin];
    text.append(span);
    this.#tokens++;
    if (token.origin === "jump") this.#jumped++;
  }

  #showFigures() {
    const share = Math.round((100 * this.#jumped) / this.#tokens);
    byId("tokens").textContent = this.#tokens;
    byId("saved").textContent = `${this.#jumped} (${share}%)`;
    byId("speed").textContent = (this.#tokens / this.#seconds).toFixed(1);
    byId("seconds").textContent = this.#seconds.toFixed(2);
  }
}

/** A message and its tone. */
function ending({ finish_reason, closed_at, overruled }, onLength) {
  const ranOut = finish_reason === "length";
  if (ranOut && onLength === "truncate") return ["Cut off at the limit, and left open.", "warning"];
  const verdict = overruled
    ? `Valid, but ${count(overruled.length, "value")} may be wrong.`
    : "Complete and valid.";
  if (ranOut) return [`${verdict} The budget stepped in at ${place(closed_at)}.`, "warning"];
  return [verdict, overruled ? "warning" : "good"];
}

function place(closedAt) {
  return typeof closedAt === "number" ? `character ${closedAt}` : closedAt || "the top level";
}

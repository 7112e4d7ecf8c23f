// Shows an answer as it streams: its tokens by origin, its figures and how it ended.

import { byId, element } from "./dom.js";

const text = byId("answer");
const outcome = byId("outcome");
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

  constructor(onLength) {
    this.onLength = onLength;
    text.replaceChildren();
    text.ariaBusy = "true";
    for (const id of FIGURES) byId(id).textContent = "–";
    tell("");
  }

  /** Takes a streamed chunk's choice. */
  add(choice) {
    const isFollowing = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
    for (const token of choice.tokens ?? []) {
      const span = element("span", token.origin);
      span.textContent = token.text;
      span.title = ORIGINS[token.origin];
      text.append(span);
      this.#tokens++;
      if (token.origin === "jump") this.#jumped++;
    }
    if (isFollowing) text.scrollTop = text.scrollHeight;
    if (this.#tokens) this.#showFigures();
    if (choice.finish_reason) this.#showEnding(choice);
  }

  close() {
    text.ariaBusy = "false";
  }

  #showFigures() {
    const seconds = (performance.now() - this.#started) / 1000;
    const share = Math.round((100 * this.#jumped) / this.#tokens);
    byId("tokens").textContent = this.#tokens;
    byId("saved").textContent = `${this.#jumped} (${share}%)`;
    byId("speed").textContent = (this.#tokens / seconds).toFixed(1);
    byId("seconds").textContent = seconds.toFixed(2);
  }

  #showEnding({ finish_reason, closed_at, overruled }) {
    if (overruled && finish_reason !== "length") tell(describe(overruled[0]), "warning");
    else if (finish_reason !== "length") tell("Complete and valid.", "good");
    else if (this.onLength === "truncate") tell("Cut off at the limit, and left open.", "warning");
    else tell(`Complete and valid. The budget stepped in at ${place(closed_at)}.`, "warning");
  }
}

export function tell(message, tone = "") {
  outcome.textContent = message;
  outcome.className = tone;
}

function describe({ pointer, keyword, wanted }) {
  return `Valid, but the model wanted “${wanted}” for ${pointer || "the answer"}, which ${keyword} forbids.`;
}

function place(closedAt) {
  return typeof closedAt === "number" ? `character ${closedAt}` : closedAt || "the top level";
}

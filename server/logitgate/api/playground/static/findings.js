// What a reply says beside its text: warnings, overruled values, quotes, confidence and probabilities.

import { byId, element } from "./dom.js";
import { highlighted } from "./quotes.js";

export function clearFindings() {
  for (const { id } of document.querySelectorAll(".finding > :last-child")) fill(id, []);
}

export function showWarnings(warnings) {
  fill("warnings", warnings.map((warning) => element("li", "warning", warning)));
}

/** `prompt` is the one that was sent, whatever the form holds by now. */
export function showFindings({ overruled, quotes, confidence }, prompt) {
  const scores = Object.entries(confidence ?? {});
  fill("overruled", (overruled ?? []).map(conflict));
  fill("quotes", Object.keys(quotes ?? {}).length ? highlighted(prompt, quotes) : []);
  fill("confidence", scores.map(([pointer, score]) => gauge(nameOf(pointer), score)));
  revealFirstQuote();
}

/** Unlike `scrollIntoView`, this leaves the page itself where it is. */
function revealFirstQuote() {
  const box = byId("quotes");
  const mark = box.querySelector("mark");
  if (!mark) return;
  const below = mark.getBoundingClientRect().top - box.getBoundingClientRect().top;
  box.scrollTop += below - box.clientHeight / 3;
}

export function showProbabilities(probabilities) {
  const ranked = probabilities.toSorted((a, b) => b.probability - a.probability);
  fill("probabilities", ranked.map(({ value, probability }) => gauge(value, probability)));
}

export function percent(probability) {
  // Rounding must not make a value look impossible, or certain.
  if (probability > 0 && probability < 0.001) return "<0.1%";
  if (probability > 0.999 && probability < 1) return ">99.9%";
  return `${(100 * probability).toFixed(1)}%`;
}

function fill(id, nodes) {
  byId(id).replaceChildren(...nodes);
  byId(id).closest(".finding").hidden = nodes.length === 0;
}

function conflict({ pointer, keyword, wanted }) {
  const [value, rule] = [nameOf(pointer), keyword].map((text) => element("code", "", text));
  return element("li", "", value, `: the model wanted “${wanted}”, which `, rule, " forbids.");
}

function gauge(name, probability) {
  const meter = element("meter");
  meter.value = probability;
  meter.ariaHidden = "true"; // the number beside it says the same
  const figure = element("span", "", percent(probability));
  return element("li", "", element("code", "", name), meter, figure);
}

function nameOf(pointer) {
  return pointer || "The answer";
}

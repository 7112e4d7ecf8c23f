// The line that says how a run ended. It holds only for the request that the run had.

import { byId } from "./dom.js";
import { readOptions } from "./request.js";

const line = byId("outcome");

let told = { message: "", tone: "" };
let shown, sent; // the parts of a request, by name

export function tell(message, tone = "") {
  told = { message, tone };
  draw();
}

export function requestShown(work) {
  const { kind, [kind]: text, question, prompt, chat } = work;
  const isDecision = kind === "decision";
  shown = {
    "The constraint": JSON.stringify([kind, text, isDecision && question]),
    "The prompt": prompt,
    "An option": isDecision || JSON.stringify([chat, readOptions(work)]),
  };
  draw();
}

export function requestSent() {
  sent = shown;
  tell("");
}

function draw() {
  const changed = Object.keys(sent ?? {}).find((part) => sent[part] !== shown[part]);
  const message = changed ? `${changed} has changed since this run. Run it again.` : told.message;
  byId("result").classList.toggle("stale", Boolean(changed));
  line.className = changed ? "" : told.tone;
  // A screen reader would repeat the line at every keystroke.
  if (line.textContent !== message) line.textContent = message;
}

// The line that says how a run ended. It holds only for the constraint that the run had.

import { byId } from "./dom.js";

const line = byId("outcome");
const STALE = { message: "The constraint has changed since this run. Run it again.", tone: "" };

let told = { message: "", tone: "" };
let shownConstraint, sentConstraint;

export function tell(message, tone = "") {
  told = { message, tone };
  draw();
}

export function constraintShown({ kind, [kind]: text, question }) {
  shownConstraint = JSON.stringify([kind, text, kind === "decision" && question]);
  draw();
}

export function constraintSent() {
  sentConstraint = shownConstraint;
  tell("");
}

function draw() {
  const isStale = sentConstraint !== undefined && sentConstraint !== shownConstraint;
  const { message, tone } = isStale ? STALE : told;
  byId("result").classList.toggle("stale", isStale);
  line.className = tone;
  // A screen reader would repeat the line at every keystroke.
  if (line.textContent !== message) line.textContent = message;
}

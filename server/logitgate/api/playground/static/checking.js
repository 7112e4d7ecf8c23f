// Checks the constraint whenever the typing pauses.

import * as editor from "./editor.js";
import { locate } from "./json.js";
import { Fault, spanAt } from "./places.js";
import { readConstraint } from "./request.js";

const TYPING_PAUSE_MS = 250;

let checking; // an AbortController

export function checkSoon(client, workspace) {
  editor.draw();
  checking?.abort();
  const { signal } = (checking = new AbortController());
  setTimeout(() => signal.aborted || check(client, workspace, signal), TYPING_PAUSE_MS);
}

async function check(client, workspace, signal) {
  const { kind, [kind]: text } = workspace.work;
  let constraint;
  try {
    constraint = readConstraint(workspace);
    // A decision compiles nothing, so the server has nothing to check.
    if (kind === "decision") return editor.showNote("Each line is an option, and gets a probability.");
    const reply = await client.post("constraints/check", constraint.fields, signal);
    editor.showValid(await reply.json());
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Fault) editor.showFault(error);
    else if (error.status === 400) editor.showFault(placed(error.details, constraint.places, text));
    else editor.showNote(`Not checked. ${error.message}`);
  }
}

function placed({ message, pointer, line, column }, places, text) {
  if (places) return new Fault(message, pointer == null ? undefined : locate(places, pointer));
  return new Fault(message, line ? spanAt(text, line, column ?? 1) : undefined);
}

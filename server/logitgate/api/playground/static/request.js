// From a piece of work to the body of a request.

import { parse } from "./json.js";
import { Fault, spanAt } from "./places.js";

const BLANK = /^[\s\x1c-\x1f\x85]*$/; // as Python counts whitespace

/**
 * The request fields that carry the constraint, and the places in its text.
 * Throws a Fault if a schema is not JSON, a grammar is blank, or a decision's options will not do.
 */
export function readConstraint({ work, constraintName }) {
  if (constraintName) return { fields: { constraint: constraintName } };
  const { kind, [kind]: text } = work;
  if (kind === "decision") return { fields: { questions: [readQuestion(work.question, text)] } };
  if (kind === "choice") return { fields: { choice: text.split("\n").filter(Boolean) } };
  // An editor's last newline is not meant as part of a pattern.
  if (kind === "regex") return { fields: { regex: text.replace(/\n+$/, "") } };
  // The server takes a blank grammar, or a schema of null, for one that was left out.
  if (kind !== "schema" && BLANK.test(text)) throw new Fault("The grammar is empty.");
  if (kind !== "schema") return { fields: { [kind]: text } };
  const { value, places } = parse(text);
  if (text.trim() === "null") throw new Fault("A schema cannot be null.");
  const json_schema = { name: "playground", schema: value };
  return { fields: { response_format: { type: "json_schema", json_schema } }, places };
}

function readQuestion(instructions, text) {
  const lines = text.split("\n").map((line) => line.trim());
  const repeat = lines.findIndex((line, index) => line && lines.indexOf(line) < index);
  if (repeat >= 0) throw new Fault("This option is given twice.", spanAt(text, repeat + 1, 1));
  const choices = lines.filter(Boolean).map((value) => ({ value }));
  if (choices.length < 2) throw new Fault("A decision needs two options or more, one on each line.");
  return { type: "choice", instructions, choices };
}

export function readRequest(workspace, model) {
  const { kind, chat, prompt } = workspace.work;
  const { fields } = readConstraint(workspace);
  if (kind === "decision") return { path: "decisions", body: { model, input: prompt, ...fields } };
  const input = chat ? { messages: [{ role: "user", content: prompt }] } : { prompt };
  const body = { model, ...input, ...fields, ...readOptions(workspace.work) };
  return { path: chat ? "chat/completions" : "completions", body };
}

/** Leaves out what is blank, so that the server's defaults apply. */
export function readOptions({ max_tokens, temperature, on_length, jump_forward, confidence }) {
  return {
    ...(max_tokens && { max_tokens: Number(max_tokens) }),
    ...(temperature && { temperature: Number(temperature) }),
    on_length,
    jump_forward,
    ...(confidence && { confidence }),
  };
}

export function explain(error) {
  return error instanceof Fault ? `Fix the constraint first. ${error.message}` : error.message;
}

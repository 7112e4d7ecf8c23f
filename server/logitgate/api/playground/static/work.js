// A piece of work is all that the form holds, as a flat record. Each notation has its own text.

import { EXAMPLES } from "./examples.js";

const KINDS = [...new Set(EXAMPLES.map(({ kind }) => kind))];
const firstOf = (kind) => EXAMPLES.find((example) => example.kind === kind);

const DEFAULTS = {
  prompt: "",
  kind: "schema",
  ...Object.fromEntries(KINDS.map((kind) => [kind, firstOf(kind).source])),
  question: firstOf("decision").question,
  name: "", // of the named constraint that the work began as
  max_tokens: "200",
  temperature: "0",
  on_length: "close",
  jump_forward: true,
  chat: true,
  confidence: true,
};
const ALLOWED = { kind: KINDS, on_length: ["close", "truncate"] };

/** Takes the fields that make sense from anything at all, and the defaults for the others. */
export function workFrom(given) {
  const fields = Object.entries(DEFAULTS).map(([field, fallback]) => {
    const value = given?.[field];
    const fits = typeof value === typeof fallback && (ALLOWED[field]?.includes(value) ?? true);
    return [field, fits ? value : fallback];
  });
  return Object.fromEntries(fields);
}

export function workOf(example) {
  return workFrom({ ...example, [example.kind]: example.source });
}

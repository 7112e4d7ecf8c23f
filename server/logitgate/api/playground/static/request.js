// From the form to the body of a request.

import { parse } from "./json.js";

/**
 * The request fields that carry a constraint, and the places in its text.
 * Throws a Fault if a schema is not JSON.
 */
export function readConstraint(kind, text) {
  if (kind === "choice") return { fields: { choice: text.split("\n").filter(Boolean) } };
  // An editor's last newline is not meant as part of a pattern.
  if (kind === "regex") return { fields: { regex: text.replace(/\n+$/, "") } };
  if (kind !== "schema") return { fields: { [kind]: text } };
  const { value, places } = parse(text);
  const json_schema = { name: "playground", schema: value };
  return { fields: { response_format: { type: "json_schema", json_schema } }, places };
}

/** Leaves out what is blank, so that the server's defaults apply. */
export function readRequest(form, model, constraintFields) {
  const { prompt, chat, max_tokens, temperature, on_length, jump_forward } = form.elements;
  const body = {
    model,
    ...(chat.checked
      ? { messages: [{ role: "user", content: prompt.value }] }
      : { prompt: prompt.value }),
    ...constraintFields,
    ...(max_tokens.value && { max_tokens: max_tokens.valueAsNumber }),
    ...(temperature.value && { temperature: temperature.valueAsNumber }),
    on_length: on_length.value,
    jump_forward: jump_forward.checked,
  };
  return { path: chat.checked ? "chat/completions" : "completions", body };
}

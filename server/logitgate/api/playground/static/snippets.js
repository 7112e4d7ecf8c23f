// A request as code to paste. The API key stays out of it, in a variable.

import { write } from "./json.js";

const KEY_VARIABLE = "API_KEY";
const PYTHON = { words: { true: "True", false: "False", null: "None" }, indent: "    " };
// What the SDK takes by name. The rest goes in `extra_body`.
const SDK_ARGUMENTS = {
  "chat/completions": ["model", "messages", "max_tokens", "temperature", "response_format"],
  completions: ["model", "prompt", "max_tokens", "temperature"],
  decisions: ["model", "input", "questions"],
};
const PRINTED = {
  "chat/completions": "choices[0].message.content",
  completions: "choices[0].text",
  decisions: "answers[0].probabilities",
};

export function curl({ path, body }, baseUrl, needsKey) {
  return [
    `curl ${shellQuoted(`${baseUrl}/${path}`)}`,
    "-H 'Content-Type: application/json'",
    ...(needsKey ? [`-H "Authorization: Bearer $${KEY_VARIABLE}"`] : []),
    `-d ${shellQuoted(write(body, { margin: "  " }))}`,
  ].join(" \\\n  ");
}

export function python({ path, body }, baseUrl, needsKey) {
  const fields = Object.entries(body);
  const known = fields.filter(([name]) => SDK_ARGUMENTS[path].includes(name));
  const extra = new Map(fields.filter(([name]) => !SDK_ARGUMENTS[path].includes(name)));
  const key = needsKey ? `os.environ["${KEY_VARIABLE}"]` : '"unused"';
  return [
    ...(needsKey ? ["import os", ""] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${write(baseUrl)}, api_key=${key})`,
    `reply = client.${path.replace("/", ".")}.create(`,
    ...[...known, ...(extra.size ? [["extra_body", extra]] : [])].map(pythonArgument),
    ")",
    `print(reply.${PRINTED[path]})`,
  ].join("\n");
}

function pythonArgument([name, value]) {
  return `    ${name}=${write(value, { ...PYTHON, margin: PYTHON.indent })},`;
}

function shellQuoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

// The server's named constraints, in the form of examples.

import { parse, write } from "./json.js";

export async function namedExamples(client) {
  const listing = parse(await (await client.get("constraints")).text()).value;
  return listing.get("data").map((entry) => {
    const { id, kind, description, definition } = Object.fromEntries(entry);
    return {
      title: id,
      name: id,
      kind,
      source: asText(kind, definition),
      prompt: typeof description === "string" ? `Write an example of this. ${description}` : "",
    };
  });
}

function asText(kind, definition) {
  if (kind === "schema") return write(definition);
  return kind === "choice" ? definition.join("\n") : definition;
}

// The constraint's editor, and the verdict below it.

import { byId, count, element } from "./dom.js";
import { lineAndColumn } from "./places.js";

const source = byId("source");
const lines = byId("lines");
const verdict = byId("verdict");
const SHORTEST_SHOWN = 120;

/** Redraws the lines behind the text, with the first line of `span` marked. */
export function draw(span) {
  const rows = document.createDocumentFragment();
  let offset = 0;
  for (const line of source.value.split("\n")) {
    const start = span ? span.start - offset : -1;
    const isMarked = start >= 0 && start <= line.length;
    rows.append(element("div", "", ...(isMarked ? marked(line, start, span.end - offset) : [line])));
    offset += line.length + 1;
  }
  lines.replaceChildren(rows);
}

function marked(line, start, end) {
  const mark = element("mark", "", line.slice(start, end) || " ");
  return [line.slice(0, start), mark, line.slice(end)];
}

export function showValid({ min_tokens, shortest, warnings }) {
  const characters = [...shortest];
  const shown = characters.slice(0, SHORTEST_SHOWN).join("");
  const rest = characters.length > SHORTEST_SHOWN ? " …" : "";
  const least = ` The shortest answer takes ${count(min_tokens, "token")}: `;
  show(
    undefined,
    element("p", "", element("b", "good", "Valid."), least, element("code", "", shown), rest),
    ...(warnings ?? []).map((warning) => element("p", "warning", warning)),
  );
  source.ariaInvalid = "false";
}

export function showFault({ message, span }) {
  show(span, element("p", "fault", ...(span ? [linkTo(span)] : []), message));
  source.ariaInvalid = "true";
}

export function showNote(message) {
  show(undefined, element("p", "", message));
  source.ariaInvalid = "false";
}

function show(span, ...paragraphs) {
  draw(span);
  verdict.replaceChildren(...paragraphs);
}

function linkTo(span) {
  const { line, column } = lineAndColumn(source.value, span.start);
  const button = element("button", "", `Line ${line}, column ${column}`);
  button.type = "button";
  button.addEventListener("click", () => {
    source.focus();
    source.setSelectionRange(span.start, span.start);
    lines.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  });
  return button;
}

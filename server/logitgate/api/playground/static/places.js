// Places in a text. Spans count UTF-16 units, as the DOM does. Columns count characters from 1.

/** What is wrong with a constraint, and its span if that is known. */
export class Fault extends Error {
  constructor(message, span) {
    super(message);
    this.span = span;
  }
}

export function spanAt(text, line, column) {
  const lines = text.split("\n");
  const above = lines.slice(0, line - 1).reduce((length, each) => length + each.length + 1, 0);
  const before = [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
  const start = Math.min(above + before.length, text.length);
  const word = /^(?:[\w-]+|.)/u.exec(text.slice(start))?.[0] ?? " ";
  return { start, end: start + word.length };
}

export function lineAndColumn(text, offset) {
  const lines = text.slice(0, offset).split("\n");
  return { line: lines.length, column: [...lines.at(-1)].length + 1 };
}

// Marks quotes in the text that they came from.

import { element } from "./dom.js";

/** Returns the text as nodes. It is cut at every quote's ends, since quotes may overlap. */
export function highlighted(text, quotes) {
  const characters = [...text]; // the offsets count code points
  const spans = Object.entries(quotes).map(([pointer, span]) => ({ pointer, ...span }));
  const ends = spans.flatMap(({ start, end }) => [start, end]);
  const cuts = [...new Set([0, ...ends, characters.length])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const piece = characters.slice(start, end).join("");
    const covering = spans.filter((span) => span.start <= start && end <= span.end);
    return covering.length ? marked(piece, covering, end) : piece;
  });
}

function marked(piece, covering, end) {
  const mark = element("mark", covering.length > 1 ? "shared" : "", piece);
  // The style sheet writes each pointer where its quote ends, so it is not copied with the text.
  const ending = covering.filter((span) => span.end === end).map(({ pointer }) => pointer);
  if (ending.some(Boolean)) mark.dataset.pointers = ending.join(" ");
  return mark;
}

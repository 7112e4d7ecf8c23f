// The list of examples, with the user's work among them.

import { byId } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { OWN } from "./workspace.js";

export function showPicker({ title: picked, kept, named, example }) {
  const [builtIn, served] = [EXAMPLES, named].map((list) => list.map(({ title }) => title));
  // Edits stay within reach even when the server no longer has the constraint that they began as.
  const others = [...new Set([...kept.keys(), picked])].filter(
    (title) => !builtIn.includes(title) && !served.includes(title),
  );
  fill(byId("yours"), others, kept);
  fill(byId("built-in"), builtIn, kept);
  fill(byId("named"), served, kept);
  byId("example").value = picked;
  byId("reset-example").hidden = !(example && kept.has(picked));
}

function fill(group, titles, kept) {
  const label = (title) =>
    kept.has(title) && !title.startsWith(OWN) ? `${title} (edited)` : title;
  const options = titles.map((title) => new Option(label(title), title));
  group.hidden = options.length === 0;
  // New nodes would cost a keyboard or a screen reader its place in the list.
  const isSame = (option, index) => option.isEqualNode(group.children[index]);
  if (options.length === group.children.length && options.every(isSame)) return;
  group.replaceChildren(...options);
}

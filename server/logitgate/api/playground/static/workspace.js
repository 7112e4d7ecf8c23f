// Which work is shown, and which is kept. Neither picking nor editing an example discards any,
// and no tab replaces work that it has not shown.

import { EXAMPLES } from "./examples.js";
import { shared, tab } from "./storage.js";
import { workFrom, workOf } from "./work.js";

export const OWN = "Your own";

export class Workspace {
  /** The server's named constraints, as examples. */
  named = [];
  title = EXAMPLES[0].title;
  work = workOf(EXAMPLES[0]);
  /** What was written in this tab, by title. */
  #written = new Map();

  /** The user's own work and the examples that they edited, in any tab, by title. */
  get kept() {
    return new Map([...keptIn(shared.load()), ...this.#written]);
  }

  get example() {
    return [...EXAMPLES, ...this.named].find(({ title }) => title === this.title);
  }

  /** The constraint's name, for as long as the work agrees with the server's definition. */
  get constraintName() {
    const { work } = this;
    const isSame = ({ name, kind, source }) =>
      name === work.name && kind === work.kind && source === work[kind];
    return this.named.find(isSame)?.name;
  }

  pick(title) {
    this.title = title;
    // Whether there is a chat template depends on the model, and not on the example.
    this.work = this.kept.get(title) ?? { ...workOf(this.example), chat: this.work.chat };
    this.#save(keptIn(shared.load()));
  }

  /** The first change begins the user's own work. Once that exists, an example keeps its edits. */
  edit(changes) {
    const others = this.#withoutShown();
    if (others.has(this.title)) this.#written.delete(this.title); // it goes on under a new title
    if (others.has(this.title) || !this.kept.has(OWN)) this.title = freeTitle(this.kept);
    this.work = { ...this.work, ...changes };
    this.#written.set(this.title, this.work);
    this.#save(others);
  }

  resetExample() {
    this.#written.delete(this.title);
    this.#save(this.#withoutShown());
    this.pick(this.title);
  }

  restore() {
    if (tab.isBehind) return;
    const own = tab.load();
    const record = own ?? shared.load();
    if (typeof record?.title !== "string" || !record.work) return;
    this.#written = keptIn(own);
    this.title = record.title;
    this.work = (!own && this.kept.get(this.title)) || workFrom(record.work);
  }

  /** All tabs' work but what is shown. The title stays if another tab has changed its work. */
  #withoutShown() {
    const all = keptIn(shared.load());
    if (JSON.stringify(all.get(this.title)) === JSON.stringify(this.work)) all.delete(this.title);
    return all;
  }

  #save(others) {
    const { title, work } = this;
    tab.save({ title, work, kept: Object.fromEntries(this.#written) });
    shared.save({ title, work, kept: Object.fromEntries([...this.#written, ...others]) });
  }
}

function keptIn(record) {
  return new Map(Object.entries(record?.kept ?? {}).map(([title, work]) => [title, workFrom(work)]));
}

function freeTitle(kept) {
  let title = OWN;
  for (let number = 2; kept.has(title); number++) title = `${OWN} ${number}`;
  return title;
}

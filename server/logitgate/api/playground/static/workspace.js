// Which work is shown, and which is kept. Neither picking nor editing an example discards any.

import { EXAMPLES } from "./examples.js";
import * as storage from "./storage.js";
import { workFrom, workOf } from "./work.js";

export const OWN = "Your own";

export class Workspace {
  /** The server's named constraints, as examples. */
  named = [];
  title = EXAMPLES[0].title;
  work = workOf(EXAMPLES[0]);
  /** The user's own work and the examples that they edited, by title. */
  kept = new Map();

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
    this.#save();
  }

  /** The first change begins the user's own work. Once that exists, an example keeps its edits. */
  edit(changes) {
    if (!this.kept.has(OWN)) this.title = OWN;
    this.work = { ...this.work, ...changes };
    this.kept.set(this.title, this.work);
    this.#save();
  }

  resetExample() {
    this.kept.delete(this.title);
    this.pick(this.title);
  }

  restore() {
    const { title, work, kept } = storage.load() ?? {};
    if (typeof title !== "string" || !work || !kept) return;
    this.title = title;
    this.work = workFrom(work);
    this.kept = new Map(Object.entries(kept).map(([key, each]) => [key, workFrom(each)]));
  }

  #save() {
    storage.save({ title: this.title, work: this.work, kept: Object.fromEntries(this.kept) });
  }
}

// Between the request's form and a piece of work.

import { byId } from "./dom.js";

const { elements } = byId("request");

export function showWork(work) {
  for (const [name, value] of Object.entries({ ...work, source: work[work.kind] })) {
    const control = elements.namedItem(name);
    if (control) control[propertyOf(control)] = value;
  }
  const isDecision = work.kind === "decision";
  byId("question-field").hidden = !isDecision;
  // Disabled too, or a hidden field with a bad value would block Run and not say why.
  byId("sampling").hidden = byId("sampling").disabled = isDecision;
}

/** What a control's new value changes in the work. */
export function changeFrom(control, { kind }) {
  return { [control.name === "source" ? kind : control.name]: control[propertyOf(control)] };
}

function propertyOf(control) {
  return control.type === "checkbox" ? "checked" : "value";
}

// The form that asks for an API key.

import { byId } from "./dom.js";

const form = byId("key-form");
const field = byId("key");

export function askForKey(wasRefused) {
  const note = wasRefused ? "The server refused that key." : "This server needs one.";
  byId("key-note").textContent = note;
  if (!form.hidden) return;
  form.hidden = false;
  field.focus();
}

export function onKey(use) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    use(field.value.trim());
  });
}

export function stopAskingForKey() {
  if (form.contains(document.activeElement)) byId("prompt").focus();
  form.hidden = true;
  field.value = "";
}

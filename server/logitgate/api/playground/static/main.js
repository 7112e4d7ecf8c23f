// Connects the page's parts.

import { checkSoon } from "./checking.js";
import { Client } from "./client.js";
import { copyCode, showCode } from "./code.js";
import { byId } from "./dom.js";
import { changeFrom, showWork } from "./form.js";
import { askForKey, onKey, stopAskingForKey } from "./key.js";
import { namedExamples } from "./named.js";
import { requestShown, tell } from "./outcome.js";
import { showPicker } from "./picker.js";
import { runOrStop } from "./running.js";
import { Workspace } from "./workspace.js";

const form = byId("request");
const client = new Client(askForKey);
const workspace = new Workspace();

async function connect() {
  try {
    client.model = (await (await client.get("models")).json()).data[0].id;
    byId("model").textContent = client.model;
    stopAskingForKey();
    tell("");
    constraintChanged();
    workspace.named = await namedExamples(client);
    workChanged();
  } catch (error) {
    if (error.status !== 401) tell(error.message, "fault");
  }
}

function workChanged() {
  showPicker(workspace);
  requestShown(workspace.work);
  showCode(client, workspace);
}

function constraintChanged() {
  workChanged();
  checkSoon(client, workspace);
}

function workReplaced() {
  showWork(workspace.work);
  constraintChanged();
}

function formChanged({ target }) {
  if (target.id === "example") {
    workspace.pick(target.value);
    return workReplaced();
  }
  workspace.edit(changeFrom(target, workspace.work));
  if (target.name === "kind") workReplaced();
  else if (["source", "question"].includes(target.name)) constraintChanged();
  else workChanged();
}

function resetExample() {
  workspace.resetExample();
  workReplaced();
  byId("example").focus(); // the button that had the focus is gone
}

function restore() {
  workspace.restore();
  workReplaced();
}

async function submitted(event) {
  event.preventDefault();
  if (!client.model) await connect();
  runOrStop(client, workspace);
}

function keyPressed(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!event.repeat) form.requestSubmit();
}

form.addEventListener("input", formChanged);
form.addEventListener("submit", submitted);
// A double click is one press, however slow it is, and whether it is on Run or on Stop.
byId("run").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
byId("reset-example").addEventListener("click", resetExample);
byId("code").addEventListener("input", () => showCode(client, workspace));
byId("copy").addEventListener("click", copyCode);
document.addEventListener("keydown", keyPressed);
// Back can wake a page that slept in the browser's cache while a later one changed the work.
window.addEventListener("pageshow", (event) => event.persisted && restore());
onKey((key) => {
  client.key = key;
  connect();
});

restore();
connect();

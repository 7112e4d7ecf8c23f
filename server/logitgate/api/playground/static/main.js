// Connects the page's parts.

import { Answer, tell } from "./answer.js";
import { Client, baseUrl } from "./client.js";
import { byId } from "./dom.js";
import * as editor from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { locate } from "./json.js";
import { namedExamples } from "./named.js";
import { Fault, spanAt } from "./places.js";
import { readConstraint, readRequest } from "./request.js";
import * as snippets from "./snippets.js";

const TYPING_PAUSE_MS = 250;
const DEFAULT_MAX_TOKENS = 200;

const form = byId("request");
const { kind, source, prompt, max_tokens } = form.elements;
const client = new Client(askForKey);
const drafts = new Map(); // the text that each notation was left with
let examples = EXAMPLES;
let model = "";
let checking, running; // AbortControllers

// The server

async function connect() {
  try {
    model = (await (await client.get("models")).json()).data[0].id;
    byId("model").textContent = model;
    if (byId("key-form").contains(document.activeElement)) prompt.focus();
    byId("key-form").hidden = true;
    tell("");
    constraintChanged();
    examples = [...EXAMPLES, ...(await namedExamples(client))];
    listExamples();
  } catch (error) {
    if (error.status !== 401) tell(error.message, "fault");
  }
}

function askForKey() {
  const note = client.key ? "The server refused that key." : "This server needs one.";
  byId("key-note").textContent = note;
  if (!byId("key-form").hidden) return;
  byId("key-form").hidden = false;
  byId("key").focus();
}

function useKey(event) {
  event.preventDefault();
  client.key = byId("key").value.trim();
  connect();
}

// The constraint

function showExample({ kind: itsKind, source: text, prompt: question, maxTokens }) {
  kind.value = itsKind;
  source.value = text;
  drafts.set(itsKind, text);
  if (question) prompt.value = question;
  max_tokens.value = maxTokens ?? DEFAULT_MAX_TOKENS;
  constraintChanged();
}

function switchNotation() {
  byId("example").value = "";
  const first = examples.find((example) => example.kind === kind.value);
  source.value = drafts.get(kind.value) ?? first.source;
  constraintChanged();
}

/** A named constraint goes by its name until it is edited. */
function currentConstraint() {
  const name = examples[byId("example").value]?.name;
  return name ? { fields: { constraint: name } } : readConstraint(kind.value, source.value);
}

function constraintChanged() {
  editor.draw();
  showSnippet();
  checking?.abort();
  const { signal } = (checking = new AbortController());
  setTimeout(() => signal.aborted || check(signal), TYPING_PAUSE_MS);
}

async function check(signal) {
  let constraint;
  try {
    constraint = currentConstraint();
    const reply = await client.post("constraints/check", constraint.fields, signal);
    editor.showValid(await reply.json());
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Fault) editor.showFault(error);
    else if (error.status === 400) editor.showFault(placed(error.details, constraint.places));
    else editor.showNote(`Not checked. ${error.message}`);
  }
}

function placed({ message, pointer, line, column }, places) {
  if (places) return new Fault(message, pointer == null ? undefined : locate(places, pointer));
  return new Fault(message, line ? spanAt(source.value, line, column ?? 1) : undefined);
}

// The answer

function currentRequest() {
  return readRequest(form, model, currentConstraint().fields);
}

async function runOrStop(event) {
  event.preventDefault();
  if (running) return running.abort();
  const { signal } = (running = new AbortController());
  const answer = new Answer(form.elements.on_length.value);
  showRunning(true);
  try {
    if (!model) await connect();
    const { path, body } = currentRequest();
    for await (const chunk of client.stream(path, { ...body, trace: true }, signal)) {
      for (const choice of chunk.choices) answer.add(choice);
    }
  } catch (error) {
    if (signal.aborted) tell("Stopped before the end.", "warning");
    else tell(error instanceof Fault ? "The schema is not JSON yet." : error.message, "fault");
  } finally {
    answer.close();
    running = undefined;
    showRunning(false);
  }
}

function showRunning(isRunning) {
  byId("run").textContent = isRunning ? "Stop" : "Run";
  form.noValidate = isRunning; // or a field that was emptied meanwhile would block Stop
}

// The code

function showSnippet() {
  const language = snippets[byId("code").elements.language.value];
  byId("copy").textContent = "Copy";
  try {
    byId("snippet").textContent = language(currentRequest(), baseUrl, Boolean(client.key));
    byId("copy").disabled = false;
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    byId("snippet").textContent = "The schema is not JSON yet.";
    byId("copy").disabled = true;
  }
}

async function copySnippet() {
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(byId("snippet").textContent);
  } catch {
    // Over plain HTTP, pages from other hosts than localhost have no clipboard object.
    getSelection().selectAllChildren(byId("snippet"));
    isCopied = document.execCommand("copy");
  }
  byId("copy").textContent = isCopied ? "Copied" : "Press Ctrl+C";
}

// Start

function listExamples(selected = byId("example").value) {
  const options = examples.map(({ title }, index) => new Option(title, index));
  const named = options.splice(EXAMPLES.length);
  byId("built-in").replaceChildren(...options);
  byId("named").replaceChildren(...named);
  byId("named").hidden = named.length === 0;
  byId("example").value = selected;
}

function formChanged({ target }) {
  if (target.id === "example") showExample(examples[target.value]);
  else if (target.name === "kind") switchNotation();
  else if (target === source) sourceEdited();
  else showSnippet();
}

function sourceEdited() {
  byId("example").value = "";
  drafts.set(kind.value, source.value);
  constraintChanged();
}

form.addEventListener("input", formChanged);
form.addEventListener("submit", runOrStop);
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});
byId("key-form").addEventListener("submit", useKey);
byId("code").addEventListener("input", showSnippet);
byId("copy").addEventListener("click", copySnippet);

listExamples("0");
showExample(examples[0]);
connect();

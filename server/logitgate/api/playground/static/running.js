// Runs a request, or stops the one that is running.

import { Answer } from "./answer.js";
import { byId } from "./dom.js";
import { showWarnings } from "./findings.js";
import { requestSent, tell } from "./outcome.js";
import { explain, readRequest } from "./request.js";

// Not every browser counts two taps as a double click, so time is the test that works on all.
const DOUBLE_PRESS_MS = 500;

let running; // an AbortController
let startedAt;

export function runOrStop(client, workspace) {
  if (!running) run(client, workspace);
  else if (performance.now() - startedAt > DOUBLE_PRESS_MS) running.abort();
}

async function run(client, workspace) {
  const { signal } = (running = new AbortController());
  const answer = new Answer(workspace.work);
  startedAt = performance.now();
  requestSent();
  showRunning(true);
  revealResult();
  try {
    await receive(client, readRequest(workspace, client.model), answer, signal);
  } catch (error) {
    if (signal.aborted) tell("Stopped before the end.", "warning");
    else tell(explain(error), "fault");
  } finally {
    answer.close();
    running = undefined;
    showRunning(false);
  }
}

async function receive(client, { path, body }, answer, signal) {
  if (path === "decisions") {
    const { answers } = await (await client.post(path, body, signal)).json();
    return answer.decide(answers[0]);
  }
  for await (const chunk of client.stream(path, { ...body, trace: true }, signal)) {
    if (chunk.warnings) showWarnings(chunk.warnings);
    for (const choice of chunk.choices) answer.add(choice);
  }
}

function showRunning(isRunning) {
  byId("run").textContent = isRunning ? "Stop" : "Run";
  byId("request").noValidate = isRunning; // or a field that was emptied meanwhile would block Stop
}

/** Beside the form, the result is in view already. */
function revealResult() {
  const [form, result] = [byId("request"), byId("result")];
  if (result.offsetTop > form.offsetTop) result.scrollIntoView();
}

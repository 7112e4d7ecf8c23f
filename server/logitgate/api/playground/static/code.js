// The card that shows the request as code.

import { baseUrl } from "./client.js";
import { byId } from "./dom.js";
import { Fault } from "./places.js";
import { explain, readRequest } from "./request.js";
import * as snippets from "./snippets.js";

const snippet = byId("snippet");
const copy = byId("copy");

export function showCode(client, workspace) {
  const language = snippets[byId("code").elements.language.value];
  copy.textContent = "Copy";
  try {
    const request = readRequest(workspace, client.model);
    snippet.textContent = language(request, baseUrl, Boolean(client.key));
    copy.disabled = false;
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    snippet.textContent = explain(error);
    copy.disabled = true;
  }
}

export async function copyCode() {
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(snippet.textContent);
  } catch {
    // Over plain HTTP, pages from other hosts than localhost have no clipboard object.
    getSelection().selectAllChildren(snippet);
    isCopied = document.execCommand("copy");
  }
  copy.textContent = isCopied ? "Copied" : "Press Ctrl+C";
}

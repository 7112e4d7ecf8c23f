// Calls to the server that served this page.

import { write } from "./json.js";

export const baseUrl = new URL("v1", document.baseURI).href;

/** The server's error envelope, with the reply's status. */
export class ApiError extends Error {
  constructor(details, status) {
    super(details.message);
    this.details = details;
    this.status = status;
  }
}

export class Client {
  /** Kept in memory only. */
  key = "";
  /** The served model's name, once the server has told it. */
  model = "";

  constructor(onUnauthorized) {
    this.onUnauthorized = onUnauthorized;
  }

  async get(path) {
    return this.#send(path, {});
  }

  async post(path, body, signal) {
    const headers = { "Content-Type": "application/json" };
    return this.#send(path, { method: "POST", headers, body: write(body), signal });
  }

  /** Yields the chunks of a streamed reply. */
  async *stream(path, body, signal) {
    const reply = await this.post(path, { ...body, stream: true }, signal);
    for await (const line of linesOf(reply)) {
      if (line === "data: [DONE]") return;
      if (!line.startsWith("data: ")) continue;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new ApiError(chunk.error);
      yield chunk;
    }
    throw new Error("The connection ended before the answer did.");
  }

  async #send(path, options) {
    const headers = { ...options.headers, ...(this.key && { Authorization: `Bearer ${this.key}` }) };
    const reply = await fetch(`${baseUrl}/${path}`, { ...options, headers }).catch((error) => {
      throw options.signal?.aborted ? error : new Error("The server cannot be reached.");
    });
    if (reply.ok) return reply;
    if (reply.status === 401) this.onUnauthorized(Boolean(this.key));
    // A proxy's own errors come without our envelope.
    const { error } = await reply.json().catch(() => ({}));
    const details = error?.message ? error : { message: `The server answered ${reply.status}.` };
    throw new ApiError(details, reply.status);
  }
}

async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = (pending + piece.value).split(/\r?\n/);
    pending = lines.pop();
    yield* lines;
  }
}

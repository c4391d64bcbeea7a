// Talks to the server that the page came from. Paths are relative, so that it works behind a proxy's prefix.
import { keep, recall } from "./store.js";

const ANSWER_LIMIT_MS = 8000;
const SILENCE_LIMIT_MS = 60000; // a stream carries an event every five seconds

let key = recall("key") ?? "";

export const hasKey = () => key !== "";

export function useKey(text, lasting) {
  key = text.trim();
  keep("key", key, lasting);
}

// `status` is 0 if no answer came.
export class ServerError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

async function request(path, options) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  const headers = { ...(key && { Authorization: `Bearer ${bytes}` }), ...options.headers };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new ServerError("The server does not answer. Check that sluice serve is running.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new ServerError(refusal?.error?.message ?? `The server answered with HTTP ${response.status}.`, response.status);
}

export const get = async (path) => (await request(path, { signal: AbortSignal.timeout(ANSWER_LIMIT_MS) })).json();

async function* linesOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const watchdog = setTimeout(() => reader.cancel(), SILENCE_LIMIT_MS);
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    clearTimeout(watchdog);
    if (done) return;
    const lines = (rest + value).split(/\r?\n/);
    rest = lines.pop();
    yield* lines;
  }
}

// Yields the chunks of a chat completion, and throws unless that comes to its end.
export async function* complete(ask, signal) {
  const body = JSON.stringify({ ...ask, stream: true });
  const response = await request("v1/chat/completions", { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
  for await (const line of linesOf(response.body)) {
    if (line === "data: [DONE]") return;
    if (!line.startsWith("data: ")) continue;
    const chunk = JSON.parse(line.slice("data: ".length));
    if (chunk.error) throw new ServerError(chunk.error.message, 500);
    yield chunk;
  }
  throw new ServerError("The connection to the server broke before the answer ended.");
}

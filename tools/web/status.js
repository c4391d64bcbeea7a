// Asks the server how it is, again and again, and says so while it is loading, gone or locked.
import { $, percent, setText, size, timeLeft } from "./dom.js";
import { get, hasKey, useKey } from "./server.js";

const PERIOD_MS = 1000;
const HIDDEN_PERIOD_MS = 5000;

const listeners = [];
const notice = $("#server-notice");
const dialog = $("#key");
let timer;
let firstLoading; // the first sight of weights being read

// The listener gets each /status, or undefined when there was none.
export const onStatus = (listener) => listeners.push(listener);

function tell(text, { progress, needsKey = false } = {}) {
  notice.hidden = !text;
  setText($("span", notice), text);
  $("button", notice).hidden = !needsKey;
  $("progress", notice).hidden = progress === undefined;
  $("progress", notice).value = progress ?? 0;
}

function tellLoading({ progress, loaded_bytes, load_bytes, uptime_s }) {
  if (!loaded_bytes) return tell("Opening the model…", { progress: 0 });
  if (!firstLoading || uptime_s < firstLoading.uptime_s) firstLoading = { progress, uptime_s };
  const left_s = ((1 - progress) * (uptime_s - firstLoading.uptime_s)) / (progress - firstLoading.progress);
  tell(`Loading the model: ${percent(progress)} of ${size(load_bytes)}${timeLeft(left_s)}.`, { progress });
}

export function askForKey(reason) {
  $("#key-reason").textContent = reason;
  if (!dialog.open) dialog.showModal();
}

function lock() {
  const reason = hasKey() ? "The server refused that key." : "This server needs a key.";
  tell(reason, { needsKey: true });
  askForKey(`${reason} Enter one that it was started with, by --api-key or --api-key-file.`);
}

// It stops at a refused key, as the server logs each refusal.
export async function poll() {
  let status, failure;
  try {
    status = await get("status");
  } catch (error) {
    failure = error;
  }
  clearTimeout(timer);
  if (failure?.status !== 401) timer = setTimeout(poll, document.hidden ? HIDDEN_PERIOD_MS : PERIOD_MS);

  if (failure?.status === 401) lock();
  else if (failure) tell(`${failure.status ? failure.message : "The server does not answer."} Trying again…`);
  else if (status.status === "loading") tellLoading(status);
  else tell(status.status === "ok" ? "" : "The model could not be loaded. The server's log says why.");
  for (const listener of listeners) listener(status);
}

$("button", notice).addEventListener("click", lock);
$("form", dialog).addEventListener("submit", ({ target: form }) => {
  useKey(form.elements.key.value, form.elements.remember.checked);
  form.elements.key.value = "";
  poll();
});

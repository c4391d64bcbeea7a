// The settings' dialog. Its fields have the names of a request's.
import { $ } from "./dom.js";
import { get } from "./server.js";
import { askForKey } from "./status.js";
import { keep, recall } from "./store.js";

const dialog = $("#settings");
const form = $("form", dialog);
const fields = [...form.elements].filter((field) => field.name);
let settings = recall("settings") ?? {};

function applyTheme() {
  document.documentElement.dataset.theme = settings.theme ?? "";
  dispatchEvent(new Event("themechange"));
}

async function open() {
  for (const field of fields) field.value = settings[field.name] ?? "";
  dialog.showModal();
  const props = await get("props").catch(() => null);
  for (const [name, value] of Object.entries(props?.default_generation_settings.params ?? {}))
    if (form.elements[name] && value >= 0) form.elements[name].placeholder = value;
}

// The fields of a chat request for these messages.
export function askFor(messages) {
  const { theme, system, ...sampling } = settings;
  return { ...sampling, messages: system ? [{ role: "system", content: system }, ...messages] : messages };
}

form.addEventListener("submit", () => {
  const given = fields.filter((field) => field.value.trim());
  settings = Object.fromEntries(given.map(({ name, type, value }) => [name, type === "number" ? Number(value) : value]));
  keep("settings", settings);
  applyTheme();
});
$("#open-settings").addEventListener("click", open);
$("#change-key").addEventListener("click", () => askForKey("Needed only if the server was started with one."));
applyTheme();

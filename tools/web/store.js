// What the browser keeps. Each conversation is an item of its own, so two tabs do not overwrite each other's.
import { $ } from "./dom.js";

const VERSION = 1;
const CONVERSATION = "sluice:conversation:";

// Storage can be full, or forbidden altogether.
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export const recall = (name) =>
  attempt(() => JSON.parse(sessionStorage.getItem(`sluice:${name}`) ?? localStorage.getItem(`sluice:${name}`))) ?? undefined;

// What is not `lasting` stays with this tab.
export function keep(name, value, lasting = true) {
  forget(name);
  attempt(() => (lasting ? localStorage : sessionStorage).setItem(`sluice:${name}`, JSON.stringify(value)));
}

export const forget = (name) => attempt(() => [localStorage, sessionStorage].forEach((one) => one.removeItem(`sluice:${name}`)));

export const newConversation = () => ({
  version: VERSION,
  id: Date.now().toString(36) + Math.random().toString(36).slice(2, 8),
  changed: Date.now(),
  messages: [],
});

const isWhole = (found) =>
  found?.version === VERSION && Array.isArray(found.messages) && found.messages.every((one) => typeof one?.content === "string");

// Items that cannot be read are left where they are.
export const conversations = () =>
  (attempt(() => Object.keys(localStorage)) ?? [])
    .filter((name) => name.startsWith(CONVERSATION))
    .map((name) => attempt(() => JSON.parse(localStorage.getItem(name))))
    .filter(isWhole);

export function saveConversation(conversation) {
  conversation.changed = Date.now();
  const isSaved = attempt(() => localStorage.setItem(CONVERSATION + conversation.id, JSON.stringify(conversation)) ?? true);
  const notice = $("#store-notice");
  notice.hidden = Boolean(isSaved);
  notice.textContent = "This conversation is not saved: the browser's storage is full or turned off. Export it, or delete older ones.";
}

export const deleteConversation = (id) => attempt(() => localStorage.removeItem(CONVERSATION + id));

// Tells of another tab's change; the conversation is undefined if it was deleted.
export function watchConversations(changed) {
  addEventListener("storage", ({ key, newValue }) => {
    if (!key?.startsWith(CONVERSATION)) return;
    const found = attempt(() => JSON.parse(newValue));
    changed(key.slice(CONVERSATION.length), isWhole(found) ? found : undefined);
  });
}

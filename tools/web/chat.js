// The chat: conversations, and the replies that are being made for them. A reply goes on while another is shown.
import { $, html } from "./dom.js";
import { drawReply, messageElement } from "./message.js";
import { complete } from "./server.js";
import { askFor } from "./settings.js";
import { drawShelf, showShelf } from "./shelf.js";
import { onStatus, poll } from "./status.js";
import { conversations, deleteConversation, keep, newConversation, recall, saveConversation, watchConversations } from "./store.js";

const SAVE_PERIOD_MS = 1000;
const NEAR_END_PX = 40;
const REST_FACTOR = 8; // times as long as drawing took, for the model may need the same processors
const LONGEST_REST_MS = 2000;

const field = $("#composer textarea");
const scroller = $("#scroller");
const list = $("#messages");
const all = new Map(conversations().map((one) => [one.id, one]));
const runs = new Map(); // by conversation
let current = all.get(recall("current")) ?? newConversation();
let isDrawDue = false;
let restedAt = 0;

const hasText = ({ content, reasoning }) => Boolean(content || reasoning);

// A phone would cover the text with its keyboard.
const focusField = () => matchMedia("(pointer: coarse)").matches || field.focus();

// Follows the text down, unless the reader has scrolled up.
function keepingToEnd(draw) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  draw();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

function drawRun() {
  isDrawDue = false;
  const start = performance.now();
  if (runs.has(current) && !$("#chat").hidden) keepingToEnd(() => drawReply(list.lastChild, current.messages.at(-1), runs.get(current)));
  restedAt = performance.now() + Math.min(REST_FACTOR * (performance.now() - start), LONGEST_REST_MS);
}

function drawRunSoon() {
  if (!isDrawDue) setTimeout(() => requestAnimationFrame(drawRun), restedAt - performance.now());
  isDrawDue = true;
}

function drawControls() {
  const hadFocus = document.activeElement.matches("#send, #stop");
  $("#send").hidden = runs.has(current);
  $("#stop").hidden = !runs.has(current);
  if (hadFocus) focusField();
  drawShelf([...all.values()], current, { open, remove });
}

function draw() {
  const { messages } = current;
  const elements = messages.map((message, i) => {
    if (message.role === "user") return messageElement(message, { Edit: () => edit(i) });
    const isLast = i === messages.length - 1;
    const element = messageElement(message, isLast ? { Regenerate: regenerate } : {});
    drawReply(element, message, isLast ? runs.get(current) : undefined);
    return element;
  });
  const welcome = html("p", { id: "welcome" }, "Ask something. Conversations stay in this browser.");
  list.replaceChildren(...(elements.length > 0 ? elements : [welcome]));
  drawControls();
}

function open(conversation) {
  current = conversation;
  keep("current", current.id, false);
  showShelf(false);
  draw();
  scroller.scrollTop = scroller.scrollHeight;
  focusField();
}

function remove(conversation) {
  all.delete(conversation.id);
  runs.get(conversation)?.controller.abort();
  deleteConversation(conversation.id);
  open(conversation === current ? newConversation() : current);
}

const save = (conversation) => all.has(conversation.id) && saveConversation(conversation);

// Some templates refuse two turns of the user in a row, as an answer without text would leave them.
function turnsOf(messages) {
  const turns = [];
  for (const { role, content, reasoning } of messages.filter(({ content }) => content)) {
    if (turns.at(-1)?.role === role) turns.at(-1).content += `\n\n${content}`;
    else turns.push({ role, content, reasoning_content: reasoning || undefined });
  }
  return turns;
}

// Until the reply has text, what was saved may hold an earlier one.
const saveProgress = (conversation) => hasText(conversation.messages.at(-1)) && save(conversation);

async function receive(conversation, reply, run) {
  const ask = askFor(turnsOf(conversation.messages));
  for await (const { id, choices, timings } of complete(ask, run.controller.signal)) {
    run.id = id;
    reply.content += choices[0]?.delta.content ?? "";
    reply.reasoning += choices[0]?.delta.reasoning_content ?? "";
    reply.finish = choices[0]?.finish_reason ?? reply.finish;
    reply.timings = timings ?? reply.timings;
    if (Date.now() - conversation.changed > SAVE_PERIOD_MS) saveProgress(conversation);
    if (conversation === current) drawRunSoon();
  }
}

// If nothing comes, the `earlier` reply is put back.
async function answer(conversation, earlier) {
  const reply = { role: "assistant", content: "", reasoning: "" };
  const run = { controller: new AbortController() };
  conversation.messages.push(reply);
  all.set(conversation.id, conversation);
  runs.set(conversation, run);
  if (!earlier) save(conversation);
  open(conversation);
  try {
    await receive(conversation, reply, run);
  } catch (error) {
    if (earlier && !hasText(reply)) Object.assign(reply, earlier, { error: undefined });
    if (run.controller.signal.aborted) reply.finish ??= "stopped";
    else reply.error = error.message;
    if (error.status === 401) poll();
  }
  runs.delete(conversation);
  save(conversation);
  if (conversation !== current) return;
  keepingToEnd(() => drawReply(list.lastChild, reply));
  drawControls();
  $("#announcement").textContent = reply.content;
}

const regenerate = () => answer(current, current.messages.pop());

// The conversation stays as it is, and a copy goes on from before that message.
function edit(index) {
  const { messages } = current;
  setField([messages[index].content, field.value].filter(Boolean).join("\n\n"));
  open({ ...newConversation(), messages: structuredClone(messages.slice(0, index)) });
}

function setField(text) {
  if (field.value !== text) field.value = text;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight + 2}px`;
  keep("draft", text, false);
}

$("#composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (runs.has(current) || !field.value.trim()) return;
  current.messages.push({ role: "user", content: field.value });
  setField("");
  answer(current);
});

// A phone's keyboard has no Shift+Enter.
field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  field.form.requestSubmit();
});
field.addEventListener("input", () => setField(field.value));

const stop = () => runs.get(current)?.controller.abort();
$("#stop").addEventListener("click", stop);
addEventListener("keydown", ({ key, isComposing }) => key === "Escape" && !isComposing && !$("dialog[open]") && stop());
$("#new").addEventListener("click", () => open(newConversation()));
addEventListener("pagehide", () => {
  for (const [conversation, run] of runs) {
    saveProgress(conversation);
    run.controller.abort(); // or the server would be blamed
  }
});

onStatus((status) => {
  for (const run of runs.values()) run.request = status?.requests.find(({ id }) => run.id?.endsWith(id));
  drawRunSoon();
});

// Another tab has gone on with a conversation that is being answered here, so this one becomes a copy.
function branch(conversation) {
  all.delete(conversation.id);
  conversation.id = newConversation().id;
  all.set(conversation.id, conversation);
  save(conversation);
  keep("current", current.id, false);
}

watchConversations((id, changed) => {
  if (runs.has(all.get(id))) branch(all.get(id));
  const own = all.get(id);
  if (changed) all.set(id, Object.assign(own ?? {}, changed));
  else all.delete(id);
  if (own === current) keepingToEnd(draw);
  else drawControls();
});

export function showChat() {
  setField(field.value || (recall("draft") ?? ""));
  draw();
  scroller.scrollTop = scroller.scrollHeight;
  focusField();
}

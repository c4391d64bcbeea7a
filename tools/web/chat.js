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

const field = $("#composer textarea");
const scroller = $("#scroller");
const list = $("#messages");
const all = new Map(conversations().map((one) => [one.id, one]));
const runs = new Map(); // by conversation
let current = all.get(recall("current")) ?? newConversation();
let frame;

// Follows the text down, unless the reader has scrolled up.
function keepingToEnd(draw) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  draw();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

function drawLast() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    if (runs.has(current)) keepingToEnd(() => drawReply(list.lastChild, current.messages.at(-1), runs.get(current)));
  });
}

function drawControls() {
  const hadFocus = document.activeElement.matches("#send, #stop");
  $("#send").hidden = runs.has(current);
  $("#stop").hidden = !runs.has(current);
  if (hadFocus) field.focus();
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
  scroller.scrollTop = scroller.scrollHeight;
  drawControls();
}

function open(conversation) {
  current = conversation;
  keep("current", current.id, false);
  showShelf(false);
  draw();
  field.focus();
}

function remove(conversation) {
  all.delete(conversation.id);
  runs.get(conversation)?.controller.abort();
  deleteConversation(conversation.id);
  open(conversation === current ? newConversation() : current);
}

const save = (conversation) => all.has(conversation.id) && saveConversation(conversation);

async function receive(conversation, history, reply, run) {
  const messages = history
    .filter(({ content }) => content)
    .map(({ role, content, reasoning }) => ({ role, content, reasoning_content: reasoning || undefined }));
  for await (const { id, choices, timings } of complete(askFor(messages), run.controller.signal)) {
    run.id = id;
    reply.content += choices[0]?.delta.content ?? "";
    reply.reasoning += choices[0]?.delta.reasoning_content ?? "";
    reply.finish = choices[0]?.finish_reason ?? reply.finish;
    reply.timings = timings ?? reply.timings;
    if (Date.now() - conversation.changed > SAVE_PERIOD_MS) save(conversation);
    if (conversation === current) drawLast();
  }
}

// If nothing comes, the `earlier` reply is put back.
async function answer(conversation, earlier) {
  const history = [...conversation.messages];
  const reply = { role: "assistant", content: "", reasoning: "" };
  const run = { controller: new AbortController() };
  conversation.messages.push(reply);
  all.set(conversation.id, conversation);
  runs.set(conversation, run);
  if (!earlier) save(conversation);
  open(conversation);
  try {
    await receive(conversation, history, reply, run);
  } catch (error) {
    if (earlier && !reply.content && !reply.reasoning) Object.assign(reply, earlier, { error: undefined });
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
addEventListener("pagehide", () => runs.forEach((run, conversation) => save(conversation)));

onStatus((status) => {
  for (const run of runs.values()) run.request = status?.requests.find(({ id }) => run.id?.endsWith(id));
  drawLast();
});

watchConversations((id, changed) => {
  const own = all.get(id);
  if (runs.has(own)) return;
  if (changed) all.set(id, Object.assign(own ?? {}, changed));
  else all.delete(id);
  if (own === current) draw();
  else drawControls();
});

export function showChat() {
  setField(field.value || (recall("draft") ?? ""));
  draw();
  if (matchMedia("(pointer: fine)").matches) field.focus();
}

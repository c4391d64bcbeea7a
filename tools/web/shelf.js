// The list of conversations.
import { $, html } from "./dom.js";

const titleOf = ({ messages }) => [...messages[0].content.trim().slice(0, 200)].slice(0, 80).join("");

// In the form of a chat request's messages.
function download(conversation) {
  const messages = conversation.messages.map(({ role, content, reasoning }) => ({ role, content, reasoning_content: reasoning || undefined }));
  const href = URL.createObjectURL(new Blob([JSON.stringify({ messages }, null, 2)], { type: "application/json" }));
  html("a", { href, download: `conversation-${conversation.id}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function showShelf(isShown) {
  $("#shelf").classList.toggle("shown", isShown);
  $("#menu").setAttribute("aria-expanded", isShown);
}

export function drawShelf(conversations, current, { open, remove }) {
  const entry = (one) => {
    const title = titleOf(one);
    const askToRemove = () => confirm(`Delete "${title}"?`) && remove(one);
    return html(
      "li",
      {},
      html("button", { click: () => open(one), "aria-current": one === current && "true", dir: "auto" }, title),
      html("button", { click: () => download(one), "aria-label": `Export ${title}`, title: "Export" }, "↓"),
      html("button", { click: askToRemove, "aria-label": `Delete ${title}`, title: "Delete" }, "×"),
    );
  };
  const listed = conversations.filter((one) => one.messages.length > 0).sort((a, b) => b.changed - a.changed);
  $("#shelf ul").replaceChildren(...listed.map(entry));
}

$("#talk").addEventListener("click", () => showShelf(false));
$("#menu").addEventListener("click", () => {
  location.hash = "chat";
  showShelf(!$("#shelf").classList.contains("shown"));
});

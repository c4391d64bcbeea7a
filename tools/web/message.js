// One message's element, which is drawn again as its reply grows.
import { $, copy, figure, html, setText, timeLeft } from "./dom.js";
import { showMarkdown } from "./markdown.js";

const ENDINGS = { length: "It reached the limit on tokens, or the context is full.", stopped: "Stopped." };

function waitText(request) {
  if (!request) return "Waiting for the server…";
  if (request.phase === "queued") return `Waiting for its turn${timeLeft(request.time_left_s)}.`;
  return `Reading the prompt: ${figure(request.prefilled_tokens)} of ${figure(request.prompt_tokens)} tokens${timeLeft(request.time_left_s)}.`;
}

function timingsText({ predicted_n, predicted_per_second, prompt_n, cache_n }) {
  const reused = cache_n ? `, ${figure(cache_n)} reused` : "";
  return `${figure(predicted_n)} tokens at ${figure(predicted_per_second)} tok/s · prompt of ${figure(prompt_n + cache_n)}${reused}`;
}

// `actions` maps the labels of further buttons to what they do.
export function messageElement(message, actions) {
  const buttons = Object.entries({ Copy: ({ target }) => copy(message.content, target), ...actions });
  const footer = html("footer", {}, buttons.map(([label, click]) => html("button", { click }, label)), html("span"));
  if (message.role === "user")
    return html("article", { class: "user", "aria-label": "You" }, html("p", { class: "verbatim", dir: "auto" }, message.content), footer);
  const element = html(
    "article",
    { class: "assistant", "aria-label": "The model" },
    html("details", {}, html("summary"), html("div", { class: "markdown", dir: "auto" })),
    html("div", { class: "markdown answer", dir: "auto" }),
    html("p", { class: "wait" }, html("progress", { "aria-label": "The prompt" }), html("span")),
    html("p", { class: "failure", role: "alert" }),
    footer,
  );
  $("details", element).addEventListener("toggle", () => drawReasoning(element, message));
  return element;
}

function drawReasoning(element, { reasoning }) {
  if ($("details", element).open) showMarkdown($("details > div", element), reasoning);
}

// `run` is there while the reply is being made, with its entry in /status as `request`.
export function drawReply(element, message, run) {
  const { content, reasoning, error, finish, timings } = message;
  element.setAttribute("aria-busy", Boolean(run));
  $("details", element).hidden = !reasoning?.trim();
  setText($("summary", element), run && !content ? `Thinking… ${figure(reasoning.split(/\s+/).length)} words` : "Reasoning");
  drawReasoning(element, message);
  showMarkdown($(".answer", element), content);

  const wait = $(".wait", element);
  wait.hidden = !run || Boolean(content || reasoning);
  setText($("span", wait), waitText(run?.request));
  if (run?.request) $("progress", wait).value = run.request.prefilled_tokens / run.request.prompt_tokens;

  $(".failure", element).hidden = !error;
  setText($(".failure", element), error ?? "");
  $("footer", element).hidden = Boolean(run);
  const ending = finish || error ? ENDINGS[finish] : "It is unfinished.";
  setText($("footer > span", element), [ending, timings && timingsText(timings)].filter(Boolean).join(" "));
}

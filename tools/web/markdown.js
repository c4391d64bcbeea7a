// Shows a model's Markdown. marked writes HTML into a document that runs and loads nothing; from there only known
// elements are copied, without their attributes.
import { copy, html, setChildren } from "./dom.js";

const PLAIN_TAGS = new Set("p br hr strong em del code blockquote ul li table thead tbody tr".split(" "));
const LINK_SCHEMES = /^(https?:\/\/|mailto:)/i;
// marked takes quadratic time over some runs of marks, so a text with a paragraph of more is shown as it is.
const MARK_LIMIT = 2000;

// HTML in the text stays text.
globalThis.marked?.use({ tokenizer: { html() {}, tag() {} }, breaks: true, headerIds: false, mangle: false });

const link = (address, ...children) =>
  LINK_SCHEMES.test(address)
    ? html("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, ...children)
    : html("span", {}, ...children);

function codeBlock(source) {
  const language = source.firstElementChild?.className.replace("language-", "") ?? "";
  const caption = html("figcaption", {}, html("span", {}, language), html("button", { class: "copy-code" }, "Copy"));
  return html("figure", {}, caption, html("pre", { tabindex: 0 }, html("code", {}, source.textContent.replace(/\n$/, ""))));
}

function rebuild(source) {
  if (source.nodeType !== Node.ELEMENT_NODE) return document.createTextNode(source.textContent);
  const tag = source.localName;
  const attribute = (name) => source.getAttribute(name) ?? "";
  if (tag === "pre") return codeBlock(source);
  if (tag === "input") return document.createTextNode(source.hasAttribute("checked") ? "☑" : "☐");
  // Fetching an image would tell its host whatever the model had put in the address.
  if (tag === "img") return link(attribute("src"), `[image: ${attribute("alt") || attribute("src")}]`);

  const children = [...source.childNodes].map(rebuild);
  if (tag === "a") return link(attribute("href"), children);
  if (tag === "ol") return html("ol", { start: source.start }, children);
  if (tag === "th" || tag === "td") return html(tag, { "data-align": attribute("align") }, children);
  if (/^h[1-6]$/.test(tag)) return html(`h${Math.min(Number(tag[1]) + 1, 6)}`, {}, children);
  return html(PLAIN_TAGS.has(tag) ? tag : "span", {}, children);
}

const isTame = (text) =>
  text
    .replace(/^ *```[^]*?(^ *```|(?![^]))/gm, "")
    .split(/\n\n|\n(?= *(?:[-*+]|\d+\.) )/)
    .every((paragraph) => (paragraph.match(/[*_[<>~`]/g)?.length ?? 0) <= MARK_LIMIT);

function parse(text) {
  try {
    if (globalThis.marked && isTame(text))
      return [...new DOMParser().parseFromString(globalThis.marked.parse(text), "text/html").body.childNodes].map(rebuild);
  } catch {
    // It was nested too deeply.
  }
  return [html("p", { class: "verbatim" }, text)];
}

const shown = new WeakMap();

export function showMarkdown(element, text) {
  if (shown.get(element) !== text) setChildren(element, parse(text));
  shown.set(element, text);
}

addEventListener("click", ({ target }) => {
  if (target.matches?.(".copy-code")) copy(target.closest("figure").lastChild.textContent, target);
});

// Shows a model's Markdown. marked writes HTML into a document that runs and loads nothing; from there only known
// elements are copied, without their attributes.
import { copy, html, setChildren } from "./dom.js";

const PLAIN_TAGS = new Set("p br hr strong em del code blockquote ul li table thead tbody tr".split(" "));
const LINK_SCHEMES = /^(https?:\/\/|mailto:)/i;
// marked takes quadratic time over the marks of some paragraphs. A text that could take longer than one paragraph of so
// many is shown as it is.
const MARK_LIMIT = 1500;

// A tokenizer that returns nothing finds nothing, and one that returns false leaves it to marked's own.
const tokenizer = {
  html() {},
  tag() {},
  del: (text) => (text.startsWith("~~") ? false : undefined), // "~5 to 10~20" is not struck out
  escape: (text) => (/^\\[()[\]]/.test(text) ? { type: "text", raw: text.slice(0, 2), text: text.slice(0, 2) } : false), // TeX's brackets
};
globalThis.marked?.use({ tokenizer, breaks: true, headerIds: false, mangle: false });

const link = (address, ...children) =>
  LINK_SCHEMES.test(address)
    ? html("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, ...children)
    : html("span", {}, ...children);

function codeBlock(source) {
  const language = source.firstElementChild?.className.replace("language-", "") ?? "";
  const caption = html("figcaption", {}, html("span", {}, language), html("button", { class: "copy-code" }, "Copy"));
  return html("figure", {}, caption, html("pre", { tabindex: 0 }, html("code", {}, source.textContent.replace(/\n$/, ""))));
}

// A table's cell has no other way to break a line than <br>.
function plainText({ textContent, parentNode }) {
  if (parentNode.localName !== "td") return document.createTextNode(textContent);
  return html("span", { class: "verbatim" }, textContent.replace(/<br ?\/?>/g, "\n"));
}

function rebuild(source) {
  if (source.nodeType !== Node.ELEMENT_NODE) return plainText(source);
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

function isTame(text) {
  const prose = text.replace(/^ *```[^`\n]*$[^]*?(^ *```|(?![^]))/gm, "");
  const paragraphs = prose.split(/\n\n|\n(?= *(?:[-*+|]|\d+\.) )/); // items and rows too
  const work = paragraphs.reduce((sum, paragraph) => sum + (paragraph.match(/[*_[<>~`]/g)?.length ?? 0) ** 2, 0);
  return work <= MARK_LIMIT ** 2;
}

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

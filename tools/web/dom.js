// Makes elements and spells figures. Strings only ever become text nodes.

export const $ = (selector, root = document) => root.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

// A function among the attributes listens for the event of its name.
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Setting the same text again would end a selection, and have a screen reader repeat it.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// For the same reasons, this keeps those children that are equal to the new ones.
export function setChildren(element, children) {
  children.forEach((child, i) => {
    const old = element.childNodes[i];
    if (!old) element.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (element.childNodes.length > children.length) element.lastChild.remove();
}

// navigator.clipboard is absent from a page that came by plain HTTP from another machine.
export async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    const field = document.body.appendChild(html("textarea", { class: "unseen" }, text));
    field.select();
    document.execCommand("copy");
    field.remove();
    button.focus();
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1200);
}

export const figure = (value) => value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
export const percent = (share) => `${figure(100 * share)}%`;

export function size(bytes) {
  const step = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${figure(bytes / 1024 ** step)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${figure(1000 * seconds)} ms`;
  if (seconds < 100) return `${figure(seconds)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${figure(seconds / 3600)} h`;
}

export const timeLeft = (seconds) => (Number.isFinite(seconds) ? `, about ${duration(Math.max(1, Math.ceil(seconds)))} left` : "");

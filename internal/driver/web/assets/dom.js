// Everything from the cluster enters the page as a text node, never as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const label = (x, y, classes, text) => svg("text", { x, y, class: classes }, text);
export const byId = (id) => document.getElementById(id);

// update gives an element new children, and touches only what differs. Text that stays
// the same therefore stays selected.
export function update(element, ...children) {
  for (const [i, child] of children.entries()) {
    const wanted = typeof child === "string" ? new Text(child) : child, present = element.childNodes[i];
    if (!present) element.append(wanted);
    else if (present.nodeName !== wanted.nodeName) present.replaceWith(wanted);
    else if (!present.isEqualNode(wanted)) patch(present, wanted);
  }
  while (element.childNodes.length > children.length) element.lastChild.remove();
}

function patch(present, wanted) {
  if (present instanceof Text) {
    present.data = wanted.data;
    return;
  }
  for (const name of present.getAttributeNames()) if (!wanted.hasAttribute(name)) present.removeAttribute(name);
  for (const { name, value } of wanted.attributes) present.setAttribute(name, value);
  update(present, ...wanted.childNodes);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (n) => compact.format(n);
export const whole = (n) => Math.round(n).toLocaleString("en");
export const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds === 0) return "0";
  const [scale, unit] = seconds < 1e-3 ? [1e6, "µs"] : seconds < 1 ? [1e3, "ms"] : [1, "s"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en-GB", { timeStyle: "medium", dateStyle: today ? undefined : "medium" });
}

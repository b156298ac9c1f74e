// Builds and updates elements. Strings only ever become text nodes, so nobody's text can become markup.

import { named } from "./names.js";

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("td.number", {title: "…"}, "text", child)`. Attributes and children that are null or false are left out. */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const svg = tag === "svg" || tag === "rect";
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      const spoken = name === "aria-label" || name === "title";
      if (value != null && value !== false) node.setAttribute(name, spoken ? named(String(value)) : value);
    }
  }
  if (classes.some(Boolean)) node.classList.add(...classes.filter(Boolean));
  // A `bdi` holds what somebody else has worded.
  node.append(...present(children).map((child) => (typeof child === "string" && tag !== "bdi" ? named(child) : child)));
  return node;
}

/**
 * Gives `parent` these children by changing only what differs, so that focus, selection and scrolling last.
 * An element with a `data-key` stays the same element when it changes place among its siblings.
 */
export function show(parent, ...children) {
  const focused = document.activeElement;
  patch(parent, [...el(parent.localName, children).childNodes]);
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patch(parent, wanted) {
  const existing = Map.groupBy([...parent.childNodes].reverse(), identity);
  const nodes = wanted.map((next) => {
    const old = existing.get(identity(next))?.pop();
    if (old && !old.isEqualNode(next)) update(old, next);
    return old ?? next;
  });
  [...existing.values()].flat().forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = next.data);
  for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, [...next.childNodes]);
}

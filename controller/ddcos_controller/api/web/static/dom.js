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
      if (value != null && value !== false) node.setAttribute(name, name === "aria-label" || name === "title" ? named(String(value)) : value);
    }
  }
  if (classes.length) node.classList.add(...classes.filter(Boolean));
  // A `bdi` holds what somebody else has worded.
  node.append(...present(children).map((child) => (typeof child === "string" && tag !== "bdi" ? named(child) : child)));
  return node;
}

/** Gives `parent` these children by changing only what differs, so that focus, selection and scrolling last. */
export function show(parent, ...children) {
  patch(parent, [...el("div", children).childNodes]);
}

function patch(parent, wanted) {
  const existing = [...parent.childNodes];
  existing.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((next, index) => {
    const old = existing[index];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old.nodeType === Node.TEXT_NODE) old.data = next.data;
    else {
      for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, [...next.childNodes]);
    }
  });
}

/** A box's name or an endpoint, as a link to the box's detail. */
export function boxLink(resource) {
  return el("a.name", { href: `#box=${encodeURIComponent(resource.split(":")[0])}` }, resource);
}

/** Columns are `[heading, cell(row), class]`. */
export function table(columns, rows) {
  const cells = (tag, content) =>
    el("tr", columns.map((column) => el(`${tag}.${column[2] ?? ""}`, content(column))));
  return el(
    "table.rows",
    el("thead", cells("th", ([heading]) => heading)),
    el("tbody", rows.map((row) => cells("td", ([, cell]) => cell(row) ?? "–"))),
  );
}

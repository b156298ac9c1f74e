// The blocks that views are made of.

import { here, over } from "../core/address.js";
import { el } from "../core/dom.js";
import { compact } from "../core/words.js";
import { boxLink, several } from "./links.js";

/** Columns are `[heading, cell(row), class]`. The first cell's text tells a row from the others, unless `key` does. */
export function table(columns, rows, { key, chosen } = {}) {
  const body = (row) => {
    const cells = columns.map(([heading, cell, kind = ""]) => {
      const content = cell(row);
      return el(`td.${kind}.${content == null ? "none" : ""}`, { "data-label": heading }, content ?? "–");
    });
    return el("tr", { "data-key": key?.(row) ?? cells[0].textContent, "aria-current": chosen?.(row) && "true" }, cells);
  };
  return el(
    "table.rows",
    el("thead", el("tr", columns.map(([heading, , kind]) => el(`th.${kind ?? ""}`, { scope: "col" }, heading)))),
    el("tbody", rows.map(body)),
  );
}

/** A part of a view. */
export const card = (title, aside, ...content) =>
  el("section.card", { "data-key": title }, el("div.heading", el("h2", title), aside), content);

/** A part of a detail. */
export const section = (title, ...content) => el("section", { "data-key": title }, el("h3", title), content);

export const tableSection = (title, columns, rows, how) => rows.length > 0 && section(title, table(columns, rows, how));

/** Those with no value are left out. */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value && value.length !== 0);
  return el("dl.facts", known.map(([name, value]) => el("div", { "data-key": name }, el("dt", name), el("dd", el("bdi", value)))));
}

/** The controller's words, with no port's name broken over two lines. Longer names than these may not fit a phone. */
export const prose = (text) => el("bdi", text.split(/((?<!\S)[\w.-]{1,22}:[\w./]{1,10})/).map((part, index) => (index % 2 ? el("span.whole", part) : part)));

export const empty = (...text) => el("p.empty", text);
export const aside = (text) => text && el("bdi.aside", text);
export const trouble = (number) => (number ? el("b.bad", compact(number)) : el("span.quiet", "0"));
export const notes = (texts, tone = "quiet") => texts.map((text) => el(`p.${tone}`, el("bdi", text)));

/** `missing` is a reply's boxes that could not be read. */
export function unread(missing) {
  const boxes = Object.keys(missing);
  return boxes.length > 0 && el("p.banner", { "data-key": "unread" },
    "Nothing current is known of ", several(boxes, (box) => boxLink(box)), ": ", el("bdi", missing[boxes[0]]));
}

/** Links that set one choice of the view. `choices` are `[value, text]`. */
export const chooser = (label, name, choices) => el("nav.chooser", { "aria-label": label }, choices.map(([value, text]) =>
  el("a.button", { href: over({ page: null, [name]: value }), "aria-current": (here()[name] ?? "") === String(value) && "true" }, el("bdi", text))));

export const pageOf = (at) => Math.max(1, Math.floor(Number(at.page)) || 1);

export function pager(page, pages) {
  const step = (to, text) => el("a.button", { href: over({ page: to }), "data-key": text }, text);
  return pages > 1 && el("nav.chooser", { "aria-label": "Pages", "data-key": "pages" },
    page > 1 && step(page - 1, "Previous"), el("span.quiet", `Page ${page} of ${pages}`), page < pages && step(page + 1, "Next"));
}

/** One page of these rows, and the links to the others. */
export function paged(rows, at, size) {
  const pages = Math.max(1, Math.ceil(rows.length / size));
  const page = Math.min(pageOf(at), pages);
  return [rows.slice((page - 1) * size, page * size), pager(page, pages)];
}

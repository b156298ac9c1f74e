// The grid of servers by rails.

import { over } from "../core/address.js";
import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { byState, count, plural } from "../core/words.js";
import { card, empty, pageOf, pager } from "../parts/blocks.js";
import { boxLink, placeHref, serverLink } from "../parts/links.js";
import { LOOKS, legend, lookOf } from "../parts/marks.js";

const ROWS_PER_BLOCK = 16;
/** More columns than this cannot be a table on a phone, so they wrap. */
const MOST_RAILS = 12;
const LEGEND = { up: "up", down: "down", faulty: "has an alarm, or shut at its box", drained: "shut by the intent", unused: "unused", unknown: "unknown" };

/** Tab stops only at what is wrong. A row's name leads to all of its ports. */
function nicMark(kind, row, rail, nic) {
  const look = lookOf(nic.state);
  const label = `${kind === "server" ? `${row.name}:${rail} on ` : ""}${nic.port}: ${nic.state}`;
  const about = { href: placeHref(nic.port), "aria-label": label, title: label, tabindex: ["down", "faulty"].includes(look) ? 0 : -1 };
  return el(`a.nic.${look}`, about, LOOKS[look].sign);
}

const rowName = (kind, row) => (kind === "server" ? serverLink(row.name) : boxLink(row.name));

function block({ kind, rails }, rows) {
  const line = (row) => el("tr", { "data-key": row.name },
    el("th", { scope: "row" }, rowName(kind, row)),
    row.nics.map((nic, index) => el("td", nic && nicMark(kind, row, rails[index], nic))));
  return el("table.nics",
    el("thead", el("tr", el("td"), rails.map((rail) => el("th", { scope: "col" }, el("bdi", rail))))),
    el("tbody", rows.map(line)));
}

const strips = ({ kind, rails, rows }) => el("ul.strips", rows.map((row) => el("li", { "data-key": row.name },
  rowName(kind, row), el("span", row.nics.map((nic, index) => nic && nicMark(kind, row, rails[index], nic))))));

function blocks(group) {
  if (group.kind === "ncp" || group.rails.length > MOST_RAILS) return strips(group);
  const parts = Map.groupBy(group.rows, (_, index) => Math.floor(index / ROWS_PER_BLOCK));
  return [...parts.values()].map((rows) => block(group, rows));
}

function draw({ servers, states, rails_out, page, pages, groups }, at) {
  const [named, unnamed] = ["server", "ncp"].map((kind) => groups.filter((group) => group.kind === kind));
  const rails = Object.entries(rails_out).map(([rail, number]) => `${rail}: ${count(number)}`);
  return [
    card("Servers", el("ul.legend", { "aria-label": "Legend" }, legend(LEGEND)),
      el("div.tools",
        el("form",
          el("input", { name: "match", value: at.match ?? "", placeholder: "Part of a name", "aria-label": "Only names with", maxlength: 256 })),
        el("p", `${plural(servers, "server")}. Host ports: ${byState(states) || "none"}.`),
        rails.length > 0 && el("p.warn", "Faulty or unknown, by rail: ", el("bdi", rails.join(", "))),
        pager(page, pages)),
      el("div.blocks", named.map(blocks)),
      !groups.length && empty("No name has that. ", el("a", { href: over({ match: null }) }, "Show all")),
      groups.length > 0 && !servers && !at.match && empty("No host has a name yet, in the intent or by LLDP.")),
    unnamed.length > 0 && card("Ports with no named host", el("span.quiet", "by NCP, in the order of its ports"), unnamed.map(blocks)),
  ];
}

export const serversView = { read: (at) => get("servers", { match: at.match, page: pageOf(at) }), draw };

// The border's BGP sessions, and which tenants reach each other.

import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { age, count, tenantName } from "../core/words.js";
import { aside, card, empty, paged, table, unread } from "../parts/blocks.js";
import { endOf, faultsFirst } from "../parts/host-ports.js";
import { boxLink, jobLink, several } from "../parts/links.js";
import { stateLabel } from "../parts/marks.js";

const MOST_IN_MATRIX = 12;
const PER_PAGE = 100;

const plain = (tenant) => el("bdi", tenantName(tenant));

const sessions = (rows) => table([
  ["Port", (row) => boxLink(endOf(row)), "name"],
  ["Peer", (row) => [row.peer, aside(row.modelled && "the lab's model")]],
  ["AS", (row) => row.asn, "number"],
  ["Tenant", (row) => plain(row.tenant)],
  ["State", (row) => stateLabel(row.state)],
  ["For", (row) => row.since && age(row.since), "number"],
  ["Received", (row) => count(row.received), "number"],
  ["Accepted", (row) => count(row.accepted), "number"],
  ["Announced", (row) => count(row.announced), "number"],
  ["Last error", (row) => row.last_error && el("bdi", row.last_error), "wide"],
], faultsFirst(rows), { key: (row) => `${endOf(row)} ${row.peer}` });

function matrix(tenants) {
  const cell = (row, { name }) => (row.name === name || row.reaches.includes(name) ? el("td.up", "yes") : el("td.quiet", "no"));
  return el("div.scrolls", { tabindex: 0, role: "group", "aria-label": "Who may reach whom" }, el("table.matrix",
    el("thead", el("tr", el("td"), tenants.map(({ name }) => el("th", { scope: "col" }, plain(name))))),
    el("tbody", tenants.map((row) => el("tr", el("th", { scope: "row" }, plain(row.name)), tenants.map((other) => cell(row, other)))))));
}

function draw([bgp, tenants], at) {
  const [shown, pages] = paged(tenants, at, PER_PAGE);
  const established = bgp.items.filter((row) => row.state === "established").length;
  return [
    card("BGP sessions", bgp.items.length > 0 && el("span.quiet", `${count(established)} of ${count(bgp.items.length)} established`),
      unread(bgp.missing),
      bgp.items.length ? sessions(bgp.items) : empty(Object.keys(bgp.missing).length ? "None is known." : "There is no BGP peer.")),
    card("Tenants", pages, table([
      ["Tenant", (row) => (row.job ? ["job ", jobLink(row.job)] : plain(row.name)), "name"],
      ["Ports", (row) => count(row.ports), "number"],
      ["Servers", (row) => (row.hosts ? el("bdi", row.hosts) : null), "wide"],
      ["Uses", (row) => (row.uses.length ? several(row.uses, plain) : null)],
      ["Reaches", (row) => (row.reaches.length ? several(row.reaches, plain) : "only itself"), "wide"],
    ], shown)),
    tenants.length > 1 && tenants.length <= MOST_IN_MATRIX &&
      card("Who may reach whom", el("span.quiet", "as planned; ", el("code", "ddcos verify"), " proves it on the chips"), matrix(tenants)),
  ];
}

function read() {
  const { border } = fabric.map;
  return Promise.all([border.length ? get("show/bgp", { box: border.join() }) : { items: [], missing: {} }, get("reach")]);
}

export const borderView = { read, draw };

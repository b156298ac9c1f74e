// Congested ports, and who is sending to them.

import { el } from "../core/dom.js";
import { bytes, compact, count } from "../core/words.js";
import { empty, table } from "./blocks.js";
import { boxLink, serverLink, several } from "./links.js";

const hostOrPort = (name) => (/^ncp-\d+-\d+:eth/.test(name) ? boxLink(name) : serverLink(name));

function figures({ peak_bytes, ecn_marks, paused_s, drops }) {
  return el("p", several([
    drops && el("b.bad", `${compact(drops)} drops`),
    paused_s && `paused by its host for ${Number(paused_s.toPrecision(2))} s`,
    peak_bytes && `peak VOQ ${bytes(peak_bytes)}`,
    ecn_marks && `${compact(ecn_marks)} ECN marks`,
  ].filter(Boolean), (each) => each));
}

export const congestedList = (ports) => el("ul.alarms", ports.map((row) => el("li", { "data-key": row.port },
  boxLink(row.port),
  row.host && serverLink(row.host),
  figures(row),
  row.senders.length > 0 && el("p", el("span.quiet", "From "), several(row.senders.slice(0, 4), ({ box }) => boxLink(box)),
    row.ingress_ncps > 4 && ` and ${count(row.ingress_ncps - 4)} more`))));

/** The whole story of one congested port. */
export const senders = (row, windowS) => el("div.senders", { "data-key": row.port },
  el("p", el("b.warn", "Congested"), ` in the last ${windowS} s: `, boxLink(row.port)),
  figures(row),
  row.senders.length > 0 && table([
    ["Sending NCP", ({ box }) => boxLink(box)],
    ["Peak VOQ", ({ peak_bytes }) => bytes(peak_bytes), "number"],
    ["Hosts that it paused meanwhile", ({ held_back }) => (held_back.length ? several(held_back, hostOrPort) : "none"), "wide"],
  ], row.senders),
  row.ingress_ncps > row.senders.length && empty(`The deepest ${row.senders.length} of ${count(row.ingress_ncps)} NCPs.`),
  empty("For the cause: ", el("code", `ddcos diagnose ${row.port}`)));

// One server in detail: its ports, neighbours, optics and pauses, and whether it is fit for a job.

import { get, send } from "../core/api.js";
import { el } from "../core/dom.js";
import { later } from "../core/later.js";
import { clock, plural, sentence, tenantName } from "../core/words.js";
import { actionButton } from "../parts/actions.js";
import { alarmList } from "../parts/alarms.js";
import { empty, facts, notes, section, tableSection, unread } from "../parts/blocks.js";
import { senders } from "../parts/congestion.js";
import { endOf, faultsFirst, hostPortTable, opticsTable, readHostPorts } from "../parts/host-ports.js";
import { boxLink, jobLink, several } from "../parts/links.js";
import { stateLabel } from "../parts/marks.js";

const CHIPS_MS = 30_000;

async function read({ server }) {
  const shown = (what) => get(`show/${what}`, { box: server });
  const hosts = await readHostPorts(server);
  const [alarms, lanes] = (await Promise.all(["alarms", "optics"].map(shown))).map(({ items }) => items);
  return { ...hosts, alarms, lanes };
}

const versionOf = ({ ports, alarms }) => JSON.stringify([ports.map(({ state, tenant }) => [state, tenant]), alarms.map(({ kind }) => kind)]);

/** Each NCP gives its whole table, which takes seconds in a large fabric. */
function neighbours(server, data) {
  const { answer, error } = later(`neighbors ${server}`, versionOf(data), CHIPS_MS, () => get("show/neighbors", { box: server }));
  const inChip = (port) => {
    if (!answer || port.box in answer.missing) return answer || error ? "unknown" : el("span.quiet", "checking…");
    const entries = new Set(answer.items.filter((row) => row.egress === endOf(port)).map(({ address, mac }) => `${address} at ${mac}`));
    return entries.size ? [...entries].map((entry) => el("p.name.wraps", entry)) : "none";
  };
  return tableSection("Neighbours", [
    ["Port", (port) => boxLink(endOf(port)), "name"],
    ["LLDP", (port) => el("bdi", port.heard.join(", ") || "nothing heard")],
    ["In the chip", inChip, "wide"],
  ], data.ports);
}

function preflight(server, data) {
  const ask = () => send("POST", "preflight", {}, { hosts: [server] });
  const { answer, error, at } = later(`preflight ${server}`, versionOf(data), CHIPS_MS, ask);
  const finding = ({ cause, resource, text, fix }) => el("li", { "data-key": cause + resource },
    el("span.kind.bad", cause), boxLink(resource), el("p", el("bdi", text)), el("p.quiet", el("bdi", sentence(fix))));
  return section("Preflight", answer
    ? [
      el("p", stateLabel(answer.verdict), el("span.quiet", ` · ${plural(answer.nics, "NIC")} at ${clock(at)}`)),
      el("ul.alarms", answer.findings.map(finding)),
      notes(answer.notes),
    ]
    : empty(error ? [stateLabel("unknown"), " ", el("bdi", error.message)] : "Checking…"));
}

function draw(data, { server }) {
  const { ports, alarms, lanes, missing, windowS } = data;
  const distinct = (values) => [...new Set(values)];
  const jobs = distinct(ports.flatMap((port) => port.jobs));
  const act = (port) => actionButton(["disabled", "shut"].includes(port.state) ? "enable" : "shut", { target: endOf(port), host: port.host, jobs: port.jobs });
  const buttons = faultsFirst(ports).map(act).filter(Boolean);
  return [
    unread(missing),
    facts({
      NICs: `${ports.filter((port) => port.state === "up").length} of ${ports.length} up`,
      Speed: distinct(ports.map((port) => `${port.speed_gbps}G`)).join(", "),
      Tenant: distinct(ports.map((port) => tenantName(port.tenant))).join(", "),
      Jobs: jobs.length ? several(jobs, jobLink) : "none",
    }),
    alarms.length > 0 && section("Alarms", alarmList(alarms)),
    preflight(server, data),
    ports.map((port) => port.congested && senders(port.congested, windowS)),
    hostPortTable(ports, (port) => boxLink(endOf(port))),
    buttons.length > 0 && el("div.buttons", { "data-key": "actions" }, buttons),
    neighbours(server, data),
    opticsTable(lanes, (lane) => `${lane.box}:${lane.lane}`),
  ];
}

export const serverDetail = { subject: (at) => at.server, title: (at) => el("bdi", at.server), read, draw };

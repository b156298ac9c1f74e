// One box in detail, read afresh from the box itself for as long as it is open.

import { get, pause } from "./api.js";
import { boxLink, byId, el, show, table } from "./dom.js";
import { alarmList } from "./health.js";
import { slotOf } from "./names.js";
import { age, bytes, clock, compact, count, stateLabel } from "./words.js";

const REFRESH_MS = 2000;
const MOST_VOQS = 8;

let opening = 0;

const trouble = (number) => (number ? el("b.bad", compact(number)) : el("span.quiet", "0"));
const seconds = (number) => (number ? `${number.toFixed(2)} s` : el("span.quiet", "0"));
const faultsFirst = (rows) => [...rows].sort((one, other) => (one.state === "up") - (other.state === "up"));
const section = (title, columns, rows) => rows.length > 0 && el("section", el("h3", title), table(columns, rows));

function facts(box) {
  const of = (up, total) => (total && up != null ? `${count(up)} of ${count(total)} up` : null);
  const known = Object.entries({
    State: stateLabel(box.state),
    "Last heard": box.heard && `${clock(box.heard)}, ${age(box.heard)} ago`,
    Slot: box.hostname !== box.name && box.name,
    Platform: box.platform,
    Serial: box.serial,
    Software: box.software,
    Revision: box.revision,
    "Fabric links": of(box.links_up, box.links_total),
    "Host ports": of(box.ports_up, box.ports_total),
  }).filter(([, value]) => value);
  return el("dl.facts", known.map(([name, value]) => el("div", el("dt", name), el("dd", el("bdi", value)))));
}

function linkSection(links, lanes) {
  const light = new Map(lanes.map(({ port, rx_dbm }) => [port, rx_dbm]));
  return section("Fabric links", [
    ["Port", (link) => link.port, "name"],
    ["State", (link) => [stateLabel(link.state), link.state !== "up" && el("bdi.host", link.reason)]],
    ["For", (link) => link.since && age(link.since), "number"],
    ["Far end", (link) => [
      boxLink(link.peer ?? link.expected ?? ""),
      link.peer && link.peer !== link.expected && el("span.host", `expected ${link.expected ?? "none"}`),
    ]],
    ["Cells in", (link) => compact(link.in_cells), "number"],
    ["Cells out", (link) => compact(link.out_cells), "number"],
    ["CRC", (link) => trouble(link.crc_errors), "number"],
    ["FEC lost", (link) => trouble(link.fec_uncorrectable), "number"],
    ["Rx dBm", (link) => light.get(link.port)?.toFixed(1), "number"],
  ], faultsFirst(links.filter((link) => link.state !== "unused")));
}

const portSection = (ports, name = (port) => port.port) => section("Host ports", [
  ["Port", name, "name"],
  ["State", (port) => stateLabel(port.state)],
  ["Speed", (port) => port.speed_gbps && `${port.speed_gbps}G`, "number"],
  ["Host", (port) => [el("bdi", port.host ?? "–"), [port.tenant, port.description].map((text) => text && el("bdi.host", text))]],
  ["In", (port) => bytes(port.in_bytes), "number"],
  ["Out", (port) => bytes(port.out_bytes), "number"],
  ["Drops", (port) => trouble(port.discards), "number"],
  ["Errors", (port) => trouble(port.errors), "number"],
  ["Paused host", (port) => seconds(port.pause_sent_s), "number"],
  ["Paused by it", (port) => seconds(port.pause_received_s), "number"],
], faultsFirst(ports));

const voqSection = (voqs) => section("Deepest VOQs", [
  ["Egress port", (voq) => boxLink(voq.egress)],
  ["Class", (voq) => voq.traffic_class, "number"],
  ["Depth", (voq) => bytes(voq.depth_bytes), "number"],
  ["Peak", (voq) => bytes(voq.watermark_bytes), "number"],
  ["ECN marks", (voq) => compact(voq.ecn_marks), "number"],
  ["Drops", (voq) => trouble(voq.drops), "number"],
], voqs.filter((voq) => voq.traffic_class != null && voq.watermark_bytes).slice(0, MOST_VOQS));

function partSection(parts) {
  const reading = ([name, value]) => `${count(Math.round(value))} ${name.split("_").at(-1).replace("watts", "W")}`;
  const shown = parts.filter(({ part }) => /^(fan|psu)/.test(part)).map(({ part, ok, readings }) =>
    el("div", el("dt", part), el("dd", ok ? Object.entries(readings).map(reading).join(", ") : stateLabel("failed"))));
  return shown.length > 0 && el("section", el("h3", "Fans and power"), el("dl.facts", shown));
}

/** A server's ports may be on many boxes. */
async function hostDetail(read) {
  const { items, missing } = await read("ports");
  const unknown = Object.keys(missing).map((box) => el("p.banner", "Nothing current is known of its ports on ", boxLink(box)));
  return [unknown, portSection(items, (port) => boxLink(`${port.box}:${port.port}`))];
}

async function detail(name) {
  const read = (what) => get(`show/${what}`, { box: name });
  const [{ items: [box] }, alarms] = await Promise.all(["boxes", "alarms"].map(read));
  const raised = alarms.items.length > 0 && el("section", el("h3", "Alarms"), alarmList(alarms.items));
  if (box.name !== slotOf(name)) return [raised, await hostDetail(read)];
  const top = [facts(box), raised];
  if (box.reason) return [el("p.banner", "Nothing current is known: ", el("bdi", box.reason)), top];
  const wanted = ["links", "hardware", "optics", ...(box.role === "ncp" ? ["ports", "voqs"] : [])];
  const answers = await Promise.all(wanted.map(read));
  const [links, parts, lanes, ports = [], voqs = []] = answers.map((answer) => answer.items);
  const problem = answers.flatMap((answer) => Object.values(answer.missing))[0];
  return [
    problem && el("p.banner", "It could not be read: ", el("bdi", problem)),
    top, partSection(parts), voqSection(voqs), linkSection(links, lanes), portSection(ports),
  ];
}

/** Opens a box's detail, or with null closes it. */
export async function openBox(name) {
  const mine = ++opening;
  const dialog = byId("box");
  if (!name) return dialog.close();
  show(byId("box-name"), name);
  show(byId("box-detail"), el("p.empty", "Reading the box…"));
  if (!dialog.open) dialog.showModal();
  byId("close-box").focus();
  while (mine === opening) {
    if (!document.hidden) {
      const content = await detail(name).catch((error) => el("p.banner", { role: "alert" }, error.message));
      if (mine === opening) show(byId("box-detail"), content);
    }
    await pause(REFRESH_MS);
  }
}

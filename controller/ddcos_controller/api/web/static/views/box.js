// One box in detail, read afresh from the box itself. The port that the address names comes first.

import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { deadBoxes, fabric } from "../core/fabric.js";
import { slotOf } from "../core/names.js";
import { age, bytes, compact, count, moment } from "../core/words.js";
import { actionButton } from "../parts/actions.js";
import { alarmList } from "../parts/alarms.js";
import { aside, empty, facts, section, table, tableSection, trouble, unread } from "../parts/blocks.js";
import { cableOf, cageOf, carries, faceplate, isWithin } from "../parts/cages.js";
import { endOf, faultsFirst, hostPortFocus, hostPortTable, opticsTable, readHostPorts } from "../parts/host-ports.js";
import { boxLink, several } from "../parts/links.js";
import { stateLabel } from "../parts/marks.js";

const MOST_VOQS = 8;
const MOST_LINKS = 100;

const isDrained = (name) => fabric.status.drained.includes(name);
const drainButton = (target, drained) => actionButton(drained ? "undrain" : "drain", { targets: [target] });
const portLink = (row) => boxLink(endOf(row), row.port);

async function read(at) {
  const name = slotOf(at.box);
  const shown = (what) => get(`show/${what}`, { box: name });
  const [{ items: [box] }, alarms] = await Promise.all(["boxes", "alarms"].map(shown));
  const [answers, ncp] = [!box.reason, box.role === "ncp"];
  const [hosts, ...parts] = await Promise.all([
    ncp && fabric.status.name ? readHostPorts(name, answers) : { ports: [] },
    ...["links", "hardware", "optics", ncp && "voqs"].map((what) => (what && answers ? shown(what) : { items: [] })),
  ]);
  const [links, sensors, lanes, voqs] = parts.map((part) => part.items);
  const missing = Object.assign(answers ? {} : { [name]: box.reason }, hosts.missing, ...parts.map((part) => part.missing));
  const faults = new Map(lanes.map(({ port, fault }) => [port, fault]));
  const judged = (link) => (link.state === "up" && faults.get(link.port) ? { ...link, state: "failing", reason: faults.get(link.port) } : link);
  return { box, alarms: alarms.items, links: links.filter((link) => link.state !== "unused").map(judged), sensors, lanes, voqs, hosts, missing };
}

function about(box) {
  const of = (up, total) => (total && up != null ? `${count(up)} of ${count(total)} up` : null);
  const drained = isDrained(box.name);
  return facts({
    State: [(!drained || box.state !== "up") && [stateLabel(deadBoxes().includes(box.name) ? "down" : box.state), " "], drained && stateLabel("drained")],
    "Last heard": box.heard && `${moment(box.heard)}, ${age(box.heard)} ago`,
    Slot: box.hostname !== box.name && box.name,
    Place: fabric.map.locations[box.name],
    Platform: box.platform,
    Serial: box.serial,
    Software: box.software,
    Revision: box.revision,
    "Fabric links": !drained && of(box.links_up, box.links_total),
    "Host ports": of(box.ports_up, box.ports_total),
  });
}

function linkTable(links, lanes, chosen) {
  const light = new Map(lanes.map(({ port, rx_dbm }) => [port, rx_dbm]));
  const seen = (cell) => (link) => (link.state === "unknown" ? null : cell(link));
  return [
    table([
      ["Port", portLink, "name"],
      ...(links[0].port.includes(".") && !links[0].box.startsWith("ncp") ? [["Chip", (link) => link.chip, "number"]] : []),
      ["State", (link) => [stateLabel(link.state), link.state !== "up" && aside(link.reason)]],
      ["For", (link) => link.since && age(link.since), "number"],
      ["Far end", (link) => [
        boxLink(link.peer ?? link.expected ?? "–"),
        link.peer && link.peer !== link.expected && el("span.aside", `expected ${link.expected ?? "none"}`),
      ], "wide"],
      ["Cells in", seen((link) => compact(link.in_cells)), "number"],
      ["Cells out", seen((link) => compact(link.out_cells)), "number"],
      ["CRC", seen((link) => trouble(link.crc_errors)), "number"],
      ["FEC lost", seen((link) => trouble(link.fec_uncorrectable)), "number"],
      ["Rx dBm", (link) => light.get(link.port)?.toFixed(1), "number"],
    ], faultsFirst(links).slice(0, MOST_LINKS), { chosen: (link) => isWithin(link, chosen) }),
    links.length > MOST_LINKS && empty(`${count(links.length - MOST_LINKS)} more: `, el("code", `ddcos show links ${links[0].box}`)),
  ];
}

/** Of a box with cages, the table has only the links that have something to tell. */
function linkSection(links, lanes, chosen) {
  if (!links[0]?.port.includes(".")) return links.length > 0 && section("Fabric links", linkTable(links, lanes, chosen));
  const telling = links.filter((link) => link.state !== "up" || link.crc_errors || link.fec_uncorrectable);
  const farBoxes = [...new Set(links.filter((link) => !carries(link) && link.expected).map((link) => link.expected.split(":")[0]))];
  const chips = [...Map.groupBy(links, (link) => link.chip)].sort();
  const chip = ([number, own]) => [`chip${number}`,
    boxLink(`${own[0].box}:chip${number}`, `${count(own.filter(carries).length)} of ${count(own.length)} links up`)];
  return section("Fabric links",
    chips.length > 1 && facts(Object.fromEntries(chips.map(chip))),
    farBoxes.length > 0 && el("p.warn", "The links that are not up lead to ", several(farBoxes, (box) => boxLink(box)), "."),
    faceplate(links, chosen),
    telling.length > 0 && linkTable(telling, lanes, chosen));
}

function focus({ box, links, lanes, hosts }, name) {
  const [ports, own] = [hosts.ports, links].map((rows) => rows.filter((row) => isWithin(row, name)));
  const cable = own.length === 1 && cableOf(own[0]);
  const ofChip = name.startsWith("chip");
  return el("section.focus", { "data-key": "focus" },
    el("h3", `${box.name}:`, el("bdi", name)),
    ports.map((port) => [ports.length > 1 && el("p", portLink(port)), hostPortFocus(port, hosts.windowS)]),
    own.length > 0 && linkTable(own, lanes),
    cable && cable !== name && el("p", "Its cable: ", boxLink(`${box.name}:${cable}`, cable)),
    own.length > 0 && !isDrained(box.name) && drainButton(`${box.name}:${name}`, own.every((link) => link.state === "drained")),
    !ofChip && opticsTable(lanes.filter((lane) => isWithin(lane, name) || (ports.length && lane.port === cageOf(name))), (lane) => lane.lane),
    !ports.length && !own.length && empty("Nothing is known of such a port."));
}

const voqSection = (voqs) => tableSection("Deepest VOQs", [
  ["Egress port", (voq) => boxLink(voq.egress), "name"],
  ["Class", (voq) => voq.traffic_class, "number"],
  ["Depth", (voq) => bytes(voq.depth_bytes), "number"],
  ["Peak", (voq) => bytes(voq.watermark_bytes), "number"],
  ["ECN marks", (voq) => compact(voq.ecn_marks), "number"],
  ["Drops", (voq) => trouble(voq.drops), "number"],
], voqs.filter((voq) => voq.traffic_class != null && voq.watermark_bytes).slice(0, MOST_VOQS));

function sensorSection(sensors) {
  const reading = ([name, value]) => `${count(Math.round(value))} ${name.split("_").at(-1).replace("watts", "W")}`;
  const shown = sensors.filter(({ part }) => /^(fan|psu)/.test(part)).map(({ part, ok, readings }) =>
    [part, ok ? Object.entries(readings).map(reading).join(", ") : stateLabel(ok === null ? "unknown" : "failed")]);
  return shown.length > 0 && section("Fans and power", facts(Object.fromEntries(shown)));
}

export const boxDetail = {
  subject: (at) => slotOf(at.box),
  title: (at) => slotOf(at.box),
  read,
  draw: (data, { port }) => [
    unread(data.missing),
    port && focus(data, port),
    el("div.summary", { "data-key": "summary" }, about(data.box), fabric.status.name && drainButton(data.box.name, isDrained(data.box.name))),
    data.alarms.length > 0 && section("Alarms", alarmList(data.alarms)),
    voqSection(data.voqs),
    hostPortTable(data.hosts.ports, portLink, (row) => isWithin(row, port)),
    linkSection(data.links, data.lanes, port),
    sensorSection(data.sensors),
  ],
};

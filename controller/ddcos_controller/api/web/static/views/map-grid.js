// Draws one pod: as a grid, or as a thumbnail.

import { href } from "../core/address.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { count } from "../core/words.js";
import { LOOKS, lookOf, mark } from "../parts/marks.js";
import { boxState, lostChips, silent, troubles, width } from "./map-cells.js";

/** Past this many in a cell, a cable is one mark. */
const MOST_LINK_MARKS = 96;

export const sizeOf = (pod) => (width(pod) <= 8 && pod.ncfs.length <= 8 ? "roomy" : width(pod) <= 36 ? "medium" : "dense");

/** Where there is room each cable is drawn by itself, and each of its links. */
function cableMarks({ cables, lanes, links, up, marked, look }) {
  const each = Array.from({ length: cables }, (_, index) =>
    marked.find((cable) => cable.index === index) ?? { state: look === "unknown" ? look : "up" });
  const whole = ({ state, partial }) => mark(partial && state === "down" ? "partial" : lookOf(state));
  const byLink = (cable) => el("span.lanes", (cable.partial ? cable.links : Array(lanes).fill(cable.state)).map(lookOf).map(mark));
  return [
    lanes > 1 && links <= MOST_LINK_MARKS
      ? el(`span.laned.of${lanes}`, each.map(byLink))
      : el(`span.cables.${cables % 12 ? "" : "dozens"}`, each.map(whole)),
    el("span.tally", look === "unknown" ? "?" : `${up}/${links}`),
  ];
}

function chipMarks(name) {
  const look = (chip) => (silent(name) ? "unknown" : lostChips(name).includes(chip) ? "down" : "up");
  const chips = Array.from({ length: fabric.map.chips_per_ncf }, (_, index) => index + 1);
  return chips.length > 1 && el("span.chips", chips.map((chip) => el("span.state", { "data-chip": chip }, mark(look(chip)))));
}

/** `cursor` is the `row,column` that Tab stops at, if that is in this pod. Headers are row 0 and column 0. */
export function grid(pod, cells, cursor) {
  const [columns, size, spines] = [width(pod), sizeOf(pod), pod.spines[0].length];
  const several = fabric.map.pods.length > 1;
  const place = (row, column) => ({ "data-at": `${row},${column}`, tabindex: `${row},${column}` === cursor ? 0 : -1 });
  const header = (name, text, scope, at) => {
    const lost = lostChips(name);
    const look = lost.length && size !== "roomy" ? "partial" : lookOf(boxState(name));
    const label = [`${name}: ${boxState(name)}`, ...lost.map((chip) => `chip${chip} lost`)].join(", ");
    return el(`th.${scope === "row" ? "ncf" : ""}`, { scope, "data-box": name, "aria-label": label, ...at },
      look !== "up" && mark(look), el("span.label", text), scope === "row" && size === "roomy" && chipMarks(name));
  };
  const ncpHeader = (name, index) => {
    const step = columns > 64 ? 8 : 4;
    const labelled = size !== "dense" || index === 0 || (index % step === step - 1 && index < pod.ncps.length - 1);
    return header(name, size === "roomy" ? name : labelled && name.split("-").at(-1), "col", place(0, index + 1));
  };
  const spineHeader = (_, index) =>
    el(`th.${index ? "" : "uplink"}`, { scope: "col", "aria-label": `spine ${index + 1} of each plane`, ...place(0, pod.ncps.length + index + 1) },
      el("span.label", size === "roomy" ? `spine-*-${index + 1}` : (size === "medium" || columns < 64) && index + 1));
  const body = (each, row, column) =>
    el(`td.${each.look}.${column === pod.ncps.length ? "uplink" : ""}`,
      { "aria-label": `${each.lower} to ${each.upper}: ${each.service}`, "data-box": each.other, "data-port": each.port, ...place(row + 1, column + 1) },
      size === "roomy" ? cableMarks(each) : LOOKS[each.look].sign);
  return el(
    `table.grid.${size}.${several ? "several" : ""}.${columns > 64 ? "widest" : ""}`,
    { role: "grid", "data-pod": pod.number, "aria-label": `Cables of pod ${pod.number}` },
    el("colgroup", el("col.names"), el("col", { span: columns })),
    el("thead",
      el("tr.groups", { "aria-hidden": "true" }, el("td", several && `Pod ${pod.number}`),
        el("td", { colspan: pod.ncps.length }, size === "roomy" ? "NCPs" : `ncp-${pod.number}-N`),
        spines > 0 && el("td.uplink", { colspan: spines }, el("span", "Spines"))),
      el("tr.heads", el("th", place(0, 0), el("span.unseen", "NCF")), pod.ncps.map(ncpHeader), pod.spines[0].map(spineHeader))),
    el("tbody", cells.map((row, index) =>
      el("tr", header(pod.ncfs[index], pod.ncfs[index], "row", place(index + 1, 0)), row.map((each, column) => body(each, index, column))))),
  );
}

export function thumbnail(pod, cells, chosen) {
  const found = troubles(cells);
  const out = found.reduce((sum, each) => sum + each.out.length, 0);
  const unheard = [...pod.ncps, ...pod.ncfs].filter(silent).length;
  const [number, what] = [[out, "out"], [unheard, "silent"], [found.length, "failing"]].find(([each]) => each) ?? [];
  const note = number ? `${count(number)} ${what}` : "all up";
  return el(
    "a.pod.button",
    { href: href({ pod: pod.number }), "aria-current": chosen && "true" },
    el("svg", { viewBox: `0 0 ${width(pod)} ${pod.ncfs.length}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      found.map(({ x, y, look }) => el(`rect.${look}`, { x, y, width: 1, height: 1 }))),
    el("span", el("b", `Pod ${pod.number}`), el(`span.${note === "all up" ? "quiet" : "bad"}`, note)),
  );
}

// The link map. A pod is a grid: a row for each NCF, a column for each NCP, then one for each spine of the
// row's plane. A cell is the cables between two boxes.

import { boxLink, byId, el, show } from "./dom.js";
import { hostname, setHostnames } from "./names.js";
import { LOOKS, count, lookOf, mark, plural, stateLabel } from "./words.js";

/** Up to this many cells, every pod is drawn at once. */
const ALL_PODS_CELLS = 800;
const MOST_INSPECTED = 4;
const MOST_SPINES = 12;
const MOVES = {
  ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
  PageUp: [-10, 0], PageDown: [10, 0], Home: [0, -Infinity], End: [0, Infinity],
};

let map = null;
let drawn = "";
let bundles = new Map();
let chosenPod = null;
let inspected = null;
/** For each pod, the `row,column` that Tab enters its grid at. Headers are row 0 and column 0. */
const cursors = new Map();

const width = (pod) => pod.ncps.length + pod.spines[0].length;
const boxState = (name) => map.boxes[name] ?? "up";
const silent = (name) => lookOf(boxState(name)) === "unknown";

function cell(pod, row, column) {
  const ncf = pod.ncfs[row];
  const spine = pod.spines[row][column - pod.ncps.length];
  const [lower, upper, cables] = spine ? [ncf, spine, map.cables_per_spine] : [pod.ncps[column], ncf, map.cables_per_ncf];
  const out = bundles.get(`${lower} ${upper}`) ?? [];
  const looks = new Set(out.map((cable) => lookOf(cable.state)));
  let look = ["faulty", "down", "unknown", "drained"].find((each) => looks.has(each)) ?? "up";
  if (silent(lower) && silent(upper)) look = "unknown";
  else if (look === "down" && (out.length < cables || out.some((cable) => cable.partial))) look = "partial";
  const wholly = out.some((cable) => cable.partial) ? "wholly " : "";
  const service = look === "unknown" ? "unknown" : `${cables - out.length} of ${cables} ${wholly}in service`;
  return { lower, upper, cables, out, look, service, other: spine ?? lower };
}

const cellsOf = (pod) => pod.ncfs.map((_, row) => Array.from({ length: width(pod) }, (_, column) => cell(pod, row, column)));

/** Where there is room, each cable is drawn by itself. */
function cableMarks({ cables, out, look }) {
  const looks = Array(cables).fill(look === "unknown" ? look : "up");
  out.forEach((cable) => {
    const own = lookOf(cable.state);
    looks[cable.index] = cable.partial && own === "down" ? "partial" : own;
  });
  return [
    el(`span.cables.${cables % 12 ? "" : "dozens"}`, looks.map(mark)),
    el("span.tally", look === "unknown" ? "?" : `${cables - out.length}/${cables}`),
  ];
}

function grid(pod, cells) {
  const columns = width(pod);
  const size = columns <= 8 && pod.ncfs.length <= 8 ? "roomy" : columns <= 36 ? "medium" : "dense";
  const cursor = cursors.get(pod.number) ?? "1,1";
  const place = (row, column) => ({ "data-at": `${row},${column}`, tabindex: `${row},${column}` === cursor ? 0 : -1 });
  const header = (name, text, scope, at, classes) => {
    const look = lookOf(boxState(name));
    const about = { scope, "data-box": name, "aria-label": `${name}: ${boxState(name)}`, ...at };
    return el(`th.${classes}`, about, look !== "up" && mark(look), el("span.label", text));
  };
  const ncpHeader = (name, index) => {
    const labelled = size !== "dense" || index === 0 || (index % 4 === 3 && index < pod.ncps.length - 1);
    return header(name, size === "roomy" ? name : labelled && name.split("-").at(-1), "col", place(0, index + 1), "");
  };
  const spineHeader = (_, index) =>
    el(`th.${index ? "" : "uplink"}`, { scope: "col", "aria-label": `spine ${index + 1} of each plane`, ...place(0, pod.ncps.length + index + 1) },
      el("span.label", size === "roomy" ? `spine-*-${index + 1}` : (size === "medium" || columns < 64) && index + 1));
  const body = (each, row, column) =>
    el(`td.${each.look}.${column === pod.ncps.length ? "uplink" : ""}`,
      { "aria-label": `${each.lower} to ${each.upper}: ${each.service}`, "data-box": each.other, ...place(row + 1, column + 1) },
      size === "roomy" ? cableMarks(each) : LOOKS[each.look].sign);
  const spines = pod.spines[0].length;
  return el(
    `table.grid.${size}.${map.pods.length > 1 ? "several" : ""}`,
    { role: "grid", "data-pod": pod.number, "aria-label": `Cables of pod ${pod.number}` },
    el("colgroup", el("col.names"), el("col", { span: columns })),
    el("thead",
      el("tr.groups", { "aria-hidden": "true" }, el("td", map.pods.length > 1 && `Pod ${pod.number}`),
        el("td", { colspan: pod.ncps.length }, size === "roomy" ? "NCPs" : `ncp-${pod.number}-N`),
        spines > 0 && el("td.uplink", { colspan: spines }, "Spines")),
      el("tr.heads", el("th", { "aria-label": "NCF", ...place(0, 0) }), pod.ncps.map(ncpHeader), pod.spines[0].map(spineHeader))),
    el("tbody", cells.map((row, index) =>
      el("tr", header(pod.ncfs[index], pod.ncfs[index], "row", place(index + 1, 0), "ncf"), row.map((each, column) => body(each, index, column))))),
  );
}

const troubles = (cells) => cells.flatMap((row, y) => row.flatMap((each, x) => (each.look === "up" ? [] : [{ x, y, ...each }])));

function podButton(pod, cells) {
  const found = troubles(cells);
  const out = found.reduce((sum, each) => sum + each.out.length, 0);
  const unheard = [...pod.ncps, ...pod.ncfs].filter(silent).length;
  const note = out ? `${count(out)} out` : unheard ? `${count(unheard)} silent` : "all up";
  // A lone cell would be a speck at this size.
  const grow = found.length < 20 ? 0.6 : 0;
  return el(
    "button.pod",
    { type: "button", "data-pod": pod.number, "aria-pressed": String(pod.number === chosenPod) },
    el("svg", { viewBox: `0 0 ${width(pod)} ${pod.ncfs.length}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      found.map(({ x, y, look }) => el(`rect.${look}`, { x: x - grow, y: y - grow, width: 1 + 2 * grow, height: 1 + 2 * grow }))),
    el("span", el("b", `Pod ${pod.number}`), el(`span.${note === "all up" ? "quiet" : "bad"}`, note)),
  );
}

function draw() {
  const pods = map.pods.map((pod) => [pod, cellsOf(pod)]);
  const all = pods.length <= 1 || pods.length * pods[0][1].flat().length <= ALL_PODS_CELLS;
  if (pods.length && !map.pods.some((pod) => pod.number === chosenPod)) {
    chosenPod = (pods.find(([, cells]) => troubles(cells).length) ?? pods[0])[0].number;
  }
  show(byId("pods"), !all && pods.map((each) => podButton(...each)));
  const grids = pods.filter(([pod]) => all || pod.number === chosenPod).map((each) => grid(...each));
  // A spine has no row or column of its own to carry its mark.
  const spines = Object.keys(map.boxes).filter((name) => name.startsWith("spine"));
  show(
    byId("map"),
    grids.length ? grids : el("p.empty", "The map appears with the first intent."),
    spines.length > 0 && el("ul.spines",
      spines.slice(0, MOST_SPINES).map((name) => el("li", boxLink(name), " ", stateLabel(boxState(name)))),
      spines.length > MOST_SPINES && el("li.quiet", `and ${plural(spines.length - MOST_SPINES, "more spine")}`)),
  );
  inspect();
}

function inspect() {
  const pod = map.pods.find((each) => each.number === inspected?.pod);
  const [row, column] = inspected?.at ?? [];
  const box = (name) => [boxLink(name), boxState(name) !== "up" && [" ", stateLabel(boxState(name))]];
  const name = pod && (row ? !column && pod.ncfs[row - 1] : pod.ncps[column - 1]);
  if (name) {
    show(byId("inspector"), el("p", boxLink(name), " ", stateLabel(boxState(name))));
  } else if (pod && row && row <= pod.ncfs.length && column <= width(pod)) {
    const { lower, upper, out, service } = cell(pod, row - 1, column - 1);
    show(
      byId("inspector"),
      el("p", box(lower), " to ", box(upper), el("span.quiet", ` · ${service}`)),
      out.slice(0, MOST_INSPECTED).map((cable) =>
        el("p", el("span.name", `${cable.lower_port} to ${cable.upper_port}`), " ", stateLabel(cable.state), " ", el("bdi.quiet", cable.reason))),
      out.length > MOST_INSPECTED && el("p.quiet", `and ${plural(out.length - MOST_INSPECTED, "more cable")}`),
    );
  } else {
    const key = (text) => el("kbd", text);
    show(byId("inspector"), el("p.quiet", "Point at a cell, or tab to the map: ", key("arrows"), " move, ",
      key("n"), " finds the next fault, ", key("Enter"), " opens the box."));
  }
}

export function showMap(next) {
  const content = JSON.stringify({ ...next, version: 0 });
  if (content === drawn) return;
  if (setHostnames(next.hostnames) || JSON.stringify(next.pods) !== JSON.stringify(map?.pods)) {
    cursors.clear();
    const names = new Set(next.pods.flatMap((pod) => [pod.ncps, pod.ncfs, pod.spines].flat(2)));
    show(byId("box-names"), [...names].map((value) => el("option", { value: hostname(value) })));
    const lengths = next.pods.flatMap((pod) => pod.ncfs).map((name) => hostname(name).length);
    document.documentElement.style.setProperty("--name-length", Math.max(8, ...lengths));
  }
  [map, drawn] = [next, content];
  bundles = new Map(map.bundles.map(({ lower, upper, out }) => [`${lower} ${upper}`, out]));
  draw();
}

function locate(event) {
  const node = event.target.closest("[data-at]");
  const table = node?.closest("table");
  return node && { node, table, pod: Number(table.dataset.pod), at: node.dataset.at.split(",").map(Number) };
}

/** Goes on from the focused cell, through the other pods, and round again. */
function focusNextFault({ pod, at }) {
  const faults = map.pods.flatMap((each) => troubles(cellsOf(each)).map(({ x, y }) => [each.number, y + 1, x + 1]));
  const next = faults.find(([number, row, column]) => (number - pod || row - at[0] || column - at[1]) > 0) ?? faults[0];
  if (!next) return;
  chosenPod = next[0];
  if (chosenPod !== pod) draw();
  const node = byId("map").querySelector(`[data-pod="${next[0]}"] [data-at="${next[1]},${next[2]}"]`);
  // The same element may now stand for another pod's cell.
  node.blur();
  node.focus();
}

function onKey(event) {
  const here = locate(event);
  if (!here || event.ctrlKey || event.altKey || event.metaKey) return;
  if (event.key in MOVES) {
    const pod = map.pods.find((each) => each.number === here.pod);
    const [row, column] = [pod.ncfs.length, width(pod)].map((last, axis) =>
      Math.max(0, Math.min(last, here.at[axis] + MOVES[event.key][axis])));
    here.table.querySelector(`[data-at="${row},${column}"]`).focus();
  } else if (event.key === "n") focusNextFault(here);
  else if (event.key === "Enter" || event.key === " ") here.node.click();
  else return;
  event.preventDefault();
}

export function startMap() {
  const point = (event) => {
    const here = locate(event);
    if (here && (here.node !== inspected?.node || event.type === "focusin")) {
      inspected = here;
      inspect();
    }
    return here;
  };
  show(byId("legend"), Object.entries(LOOKS).map(([look, { label }]) => el("li.state", mark(look), label)));
  byId("map").addEventListener("pointermove", point);
  byId("map").addEventListener("keydown", onKey);
  byId("map").addEventListener("focusin", (event) => {
    const here = point(event);
    if (!here) return;
    here.table.querySelector('[tabindex="0"]').tabIndex = -1;
    here.node.tabIndex = 0;
    cursors.set(here.pod, here.node.dataset.at);
  });
  byId("map").addEventListener("click", (event) => {
    const name = locate(event)?.node.dataset.box;
    if (name) location.hash = `box=${name}`;
  });
  byId("pods").addEventListener("click", (event) => {
    const button = event.target.closest("[data-pod]");
    if (!button) return;
    [chosenPod, inspected] = [Number(button.dataset.pod), null];
    draw();
  });
}

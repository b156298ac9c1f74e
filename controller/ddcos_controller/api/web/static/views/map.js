// The link map: which pods are drawn, and moving about in them.

import { amend, go, here, over } from "../core/address.js";
import { byId, el, show } from "../core/dom.js";
import { deadBoxes, fabric } from "../core/fabric.js";
import { arrivals } from "../core/later.js";
import { hostname } from "../core/names.js";
import { plural } from "../core/words.js";
import { empty } from "../parts/blocks.js";
import { boxLink } from "../parts/links.js";
import { LOOKS, legend, stateLabel } from "../parts/marks.js";
import { boxState, cellsOf, lostChips, troubles, width } from "./map-cells.js";
import { grid, thumbnail } from "./map-grid.js";
import { inspection } from "./map-inspector.js";

/** Up to this many cells, every pod is drawn at once. */
const ALL_PODS_CELLS = 800;
const MOST_SPINES = 12;
const MOVES = {
  ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
  PageUp: [-10, 0], PageDown: [10, 0], Home: [0, -Infinity], End: [0, Infinity],
};

let drawn = "";
/** The pod that is drawn while the address names none: the first that had a fault. */
let firstPod;
let inspected;
/** The one cell that Tab stops at, so that the next Tab reaches the lines about it. */
let cursor = { pod: 1, at: [1, 1] };

const podOf = (number) => fabric.map.pods.find((each) => each.number === number);
const nodeAt = (pod, at) => byId("map").querySelector(`[data-pod="${pod}"] [data-at="${at}"]`);
const inspect = () => fabric.map && show(byId("inspector"), inspection(inspected));

/** A spine has no row or column of its own to carry its mark. */
function spineList() {
  const { boxes, lost_chips } = fabric.map;
  const spines = Object.keys({ ...boxes, ...lost_chips }).filter((name) => name.startsWith("spine"));
  const state = (name) => (lostChips(name).length ? `chip${lostChips(name)} lost` : boxState(name));
  return spines.length > 0 && el("ul.spines",
    spines.slice(0, MOST_SPINES).map((name) => el("li", boxLink(name), " ", stateLabel(state(name)))),
    spines.length > MOST_SPINES && el("li.quiet", `and ${plural(spines.length - MOST_SPINES, "more spine")}`));
}

export function showMap() {
  const content = JSON.stringify({ ...fabric.map, version: [here().pod, deadBoxes()] });
  if (content === drawn) return;
  drawn = content;
  const pods = fabric.map.pods.map((pod) => [pod, cellsOf(pod)]);
  const lengths = fabric.map.pods.flatMap((pod) => pod.ncfs).map((name) => hostname(name).length);
  byId("map").style.setProperty("--name-length", Math.max(8, ...lengths));
  byId("map").style.setProperty("--columns", Math.max(0, ...fabric.map.pods.map(width)));
  if (!podOf(firstPod)) firstPod = (pods.find(([, cells]) => troubles(cells).length) ?? pods[0])?.[0].number;
  const chosen = podOf(Number(here().pod))?.number ?? firstPod;
  const all = pods.length <= 1 || pods.length * pods[0][1].flat().length <= ALL_PODS_CELLS;
  const shown = pods.filter(([pod]) => all || pod.number === chosen);
  const holdsCursor = ([pod]) => pod.number === cursor.pod && cursor.at[0] <= pod.ncfs.length && cursor.at[1] <= width(pod);
  if (!shown.some(holdsCursor)) [cursor, inspected] = [{ pod: chosen, at: [1, 1] }, undefined];
  byId("links").classList.toggle("all-pods", all);
  show(byId("pods"), pods.map(([pod, cells]) => thumbnail(pod, cells, !all && pod.number === chosen)));
  const grids = shown.map(([pod, cells]) => grid(pod, cells, pod.number === cursor.pod && String(cursor.at)));
  show(byId("map"), spineList(), grids.length ? grids : empty("The map appears with the first intent."));
  inspect();
}

function locate(event) {
  const node = event.target.closest("[data-at]");
  return node && { node, pod: Number(node.closest("table").dataset.pod), at: node.dataset.at.split(",").map(Number) };
}

/** Goes on from the focused cell, through the other pods, and round again. */
function focusNextFault({ pod, at }) {
  const faults = fabric.map.pods.flatMap((each) => troubles(cellsOf(each)).map(({ x, y }) => [each.number, y + 1, x + 1]));
  const [number, ...place] = faults.find(([other, row, column]) => (other - pod || row - at[0] || column - at[1]) > 0) ?? faults[0] ?? [];
  if (!number) return;
  if (!nodeAt(number, place)) {
    amend(over({ pod: number }));
    showMap();
  }
  // The same element may now stand for another pod's cell.
  nodeAt(number, place).blur();
  nodeAt(number, place).focus();
}

/** Up and down lead on into the next pod, where several are drawn. */
function move({ pod, at }, by) {
  const last = [podOf(pod).ncfs.length, width(podOf(pod))];
  const [row, column] = last.map((most, axis) => Math.max(0, Math.min(most, at[axis] + by[axis])));
  const beyond = by[0] && row === at[0] && nodeAt(pod + Math.sign(by[0]), [by[0] > 0 ? 0 : last[0], column]);
  (beyond || nodeAt(pod, [row, column])).focus();
}

function onKey(event) {
  const focused = locate(event);
  if (!focused || event.ctrlKey || event.altKey || event.metaKey) return;
  if (event.key in MOVES) move(focused, MOVES[event.key]);
  else if (event.key === "n") focusNextFault(focused);
  else if (event.key === "Enter" || event.key === " ") focused.node.click();
  else return;
  event.preventDefault();
}

function point(event) {
  const found = locate(event);
  if (found && (found.node !== inspected?.node || event.type === "focusin")) {
    inspected = found;
    inspect();
  }
  return found;
}

/** Where the grid is wider than the screen, the thumbnails show the whole of it. */
function noteWidth() {
  const clipped = byId("map").scrollWidth > byId("map").clientWidth + 1;
  byId("wider").hidden = !clipped;
  byId("links").classList.toggle("clipped", clipped);
}

export function startMap() {
  const looks = Object.entries(LOOKS).filter(([look]) => look !== "unused");
  show(byId("legend"), legend(Object.fromEntries(looks.map(([look, { label }]) => [look, label]))));
  new ResizeObserver(() => requestAnimationFrame(noteWidth)).observe(byId("map"));
  arrivals.addEventListener("answer", inspect);
  byId("map").addEventListener("pointermove", point);
  byId("map").addEventListener("keydown", onKey);
  byId("map").addEventListener("focusin", (event) => {
    const focused = point(event);
    if (!focused) return;
    byId("map").querySelector('[tabindex="0"]').tabIndex = -1;
    focused.node.tabIndex = 0;
    cursor = focused;
  });
  byId("map").addEventListener("click", (event) => {
    const { box, port } = locate(event)?.node.dataset ?? {};
    if (box) go(over({ box, port }));
  });
}

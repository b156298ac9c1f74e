// What the map's cells mean. A pod is a grid: a row for each NCF, a column for each NCP, then one for each spine of
// the row's plane. A cell is the cables between two boxes.

import { deadBoxes, fabric } from "../core/fabric.js";
import { lookOf } from "../parts/marks.js";

const indexes = new WeakMap();

function indexed() {
  const { map } = fabric;
  const byBoxes = (bundles) => new Map(bundles.map(({ lower, upper, out }) => [`${lower} ${upper}`, out]));
  if (!indexes.has(map)) indexes.set(map, { out: byBoxes(map.bundles), failing: byBoxes(map.failing), dead: new Set(deadBoxes()) });
  return indexes.get(map);
}

export const width = (pod) => pod.ncps.length + pod.spines[0].length;
export const boxState = (name) => (indexed().dead.has(name) ? "down" : fabric.map.boxes[name] ?? "up");
export const silent = (name) => ["stale", "absent"].includes(fabric.map.boxes[name]);
export const lostChips = (name) => fabric.map.lost_chips[name] ?? [];

export function cell(pod, row, column) {
  const { map } = fabric;
  const ncf = pod.ncfs[row];
  const spine = pod.spines[row][column - pod.ncps.length];
  const [lower, upper, cables, links] = spine
    ? [ncf, spine, map.cables_per_spine, map.links_per_spine]
    : [pod.ncps[column], ncf, map.cables_per_ncf, map.links_per_ncf];
  const [out, failing] = [indexed().out, indexed().failing].map((each) => each.get(`${lower} ${upper}`) ?? []);
  const looks = new Set(out.map((cable) => lookOf(cable.state)));
  let look = ["faulty", "down", "unknown", "drained"].find((each) => looks.has(each)) ?? (out.length ? "faulty" : failing.length ? "failing" : "up");
  if (silent(lower) && silent(upper)) look = "unknown";
  else if (look === "down" && (out.length < cables || out.some((cable) => cable.partial))) look = "partial";
  const lanes = links / cables;
  const lost = (cable) => (cable.partial ? cable.links.filter((state) => state !== "up").length : lanes);
  const up = out.reduce((left, cable) => left - lost(cable), links);
  const service = look === "unknown" ? "unknown" : `${up}/${links} ${lanes > 1 ? "links " : ""}in service${failing.length ? `, ${failing.length} failing` : ""}`;
  const marked = [...out, ...failing];
  // A click opens the box that has no row, at its first fault.
  const port = marked[0]?.[spine ? "upper_port" : "lower_port"].split(" ")[0];
  return { lower, upper, cables, lanes, links, up, out, marked, look, service, other: spine ?? lower, port };
}

export const cellsOf = (pod) => pod.ncfs.map((_, row) => Array.from({ length: width(pod) }, (_, column) => cell(pod, row, column)));

export const troubles = (cells) => cells.flatMap((row, y) => row.flatMap((each, x) => (each.look === "up" ? [] : [{ x, y, ...each }])));

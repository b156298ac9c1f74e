// The lines under the map, about the cell that is pointed at.

import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { later } from "../core/later.js";
import { plural } from "../core/words.js";
import { boxLink } from "../parts/links.js";
import { lookOf, mark, stateLabel } from "../parts/marks.js";
import { boxState, cell, lostChips, width } from "./map-cells.js";

const MOST_CABLES = 4;

const chips = (name) => lostChips(name).map((chip) => [" ", boxLink(`${name}:chip${chip}`, `chip${chip}`), " lost"]);
const box = (name) => [boxLink(name), boxState(name) !== "up" && [" ", stateLabel(boxState(name))], chips(name)];
const more = (number) => number > MOST_CABLES && el("p.quiet", `and ${plural(number - MOST_CABLES, "more cable")}`);

function ends({ lower, upper }, cable) {
  const end = (name, ports) => boxLink(`${name}:${ports.split(" ")[0]}`, ports);
  return el("span", end(lower, cable.lower_port), " to ", end(upper, cable.upper_port));
}

const cablesOut = (between) => [
  between.marked.slice(0, MOST_CABLES).map((cable) =>
    el("p", ends(between, cable), " ", stateLabel(cable.state), " ", el("bdi.quiet", cable.reason))),
  more(between.marked.length),
];

/** Each cable's links, by the chip that they lead to. */
function cablesByLink(between) {
  const { lower, upper, marked } = between;
  const { answer } = later(`cables ${lower} ${upper}`, JSON.stringify([marked, between.look]), Infinity, () => get("map/cables", { lower, upper }));
  if (!answer) return cablesOut(between);
  const fault = (cable) => cable.links.find((link) => link.state !== "up");
  const link = ({ lower_port, state }) => el("span.state", mark(lookOf(state)), `.${lower_port.split(".")[1]}`, state !== "up" && el("span.unseen", ` ${state}`));
  const line = (cable) => el("p.by-link", ends(between, cable),
    [...Map.groupBy(cable.links, ({ chip }) => chip)].map(([chip, links]) => el("span.by-chip", el("span.quiet", `chip${chip}`), links.map(link))),
    fault(cable) && el("bdi.quiet", `${fault(cable).state}: ${fault(cable).reason}`));
  return [answer.toSorted((one, other) => !fault(one) - !fault(other)).slice(0, MOST_CABLES).map(line), more(answer.length)];
}

export function inspection({ pod: number, at: [row, column] = [] } = {}) {
  const pod = fabric.map.pods.find((each) => each.number === number);
  const name = pod && (row ? !column && pod.ncfs[row - 1] : pod.ncps[column - 1]);
  if (name) return el("p", boxLink(name), " ", stateLabel(boxState(name)), chips(name));
  if (pod && row && row <= pod.ncfs.length && column <= width(pod)) {
    const between = cell(pod, row - 1, column - 1);
    return [
      el("p", box(between.lower), " to ", box(between.upper), el("span.quiet", ` · ${between.service}`)),
      between.lanes > 1 ? cablesByLink(between) : cablesOut(between),
    ];
  }
  const key = (text) => el("kbd", text);
  return el("p.quiet", "Point at a cell, or tab to the map: ", key("arrows"), " move, ", key("n"), " finds the next fault, ",
    key("Enter"), " opens the box.");
}

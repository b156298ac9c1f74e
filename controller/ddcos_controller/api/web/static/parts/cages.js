// Fabric cages of eight links: `fab7`, its halves `fab7/1` and `fab7/2`, and its links `fab7.1` to `fab7.8`.

import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { placeHref } from "./links.js";
import { lookOf, mark } from "./marks.js";

const LINKS_PER_HALF = 4;

export const cageOf = (port) => port.split(/[./]/)[0];
export const carries = ({ state }) => state === "up" || state === "failing";
const halfOf = (port) => `${cageOf(port)}/${Math.ceil(port.split(".")[1] / LINKS_PER_HALF)}`;

/** Whether a row of `show links` or of host ports is, or is a part of, what an address names. */
export const isWithin = ({ port, chip }, name) => [port, cageOf(port), halfOf(port), `chip${chip}`].includes(name);

/** The cage or half that holds a link's cable. Only cables of NCPs are ever split. */
export function cableOf({ box, port, expected }) {
  const split = fabric.map.split && [box, expected ?? ""].some((name) => name.startsWith("ncp"));
  return split ? halfOf(port) : cageOf(port);
}

/** A box's cabled cages, with a mark for each link. */
export function faceplate(links, chosen) {
  const cable = ([name, own]) => {
    const label = `${name}: ${own.filter(carries).length} of ${own.length} links up`;
    const picked = own.some((link) => isWithin(link, chosen));
    const about = { href: placeHref(`${own[0].box}:${name}`), "aria-label": label, title: label, "aria-current": picked && "true" };
    return el(`a.lanes.${name.endsWith("/2") ? "second" : ""}`, about, own.map((link) => mark(lookOf(link.state))));
  };
  return el("ul.faceplate", [...Map.groupBy(links, (link) => cageOf(link.port))].map(([cage, own]) =>
    el("li", el("span.name", cage), el(`span.cage.${own.some((link) => cableOf(link) !== cage) ? "split" : ""}`, [...Map.groupBy(own, cableOf)].map(cable)))));
}

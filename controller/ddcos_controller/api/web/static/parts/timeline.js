// Spans of time on one axis. The same times are always given in words beside it.

import { now } from "../core/api.js";
import { el } from "../core/dom.js";
import { moment } from "../core/words.js";

/** So that a moment can be seen. */
const LEAST_PERCENT = 0.8;

export const toMs = (time) => (time ? new Date(time).getTime() : now());

/** `spans` are `[look, from, to]`; a null `to` is now. */
export function timeline([start, end], spans) {
  const at = (time) => Math.min(100, Math.max(0, (100 * (toMs(time) - start)) / Math.max(1, end - start)));
  return el("svg.timeline", { "aria-hidden": "true" }, spans.map(([look, from, to]) => {
    const x = Math.min(at(from), 100 - LEAST_PERCENT);
    const [y, height] = look === "run" ? ["35%", "30%"] : ["0", "100%"];
    return el(`rect.${look}`, { x: `${x.toFixed(1)}%`, width: `${Math.max(LEAST_PERCENT, at(to) - x).toFixed(1)}%`, y, height });
  }));
}

export const axis = ([start, end]) => el("p.axis.quiet", [start, (start + end) / 2, end].map((time) => el("span", moment(time))));

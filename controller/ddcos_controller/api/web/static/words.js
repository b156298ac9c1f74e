// Numbers, times and states as an operator reads them.

import { now } from "./api.js";
import { el } from "./dom.js";

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => number.toLocaleString("en");
export const compact = (number) => (number < 10_000 ? count(number) : short.format(number).replace("B", "G"));
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** Rounded down, so that 100% means that nothing is missing. */
export const percent = (ratio) => `${Math.floor(ratio * 1000 + 1e-6) / 10}%`;

export function bytes(number) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(number, 1)) / 3));
  return `${Number((number / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

export function duration(seconds) {
  const [size, unit] = [[86_400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

export const age = (time) => duration((now() - new Date(time)) / 1000);

/** Every look has a sign of its own, so that colour is never the only difference. */
export const LOOKS = {
  up: { sign: "", label: "in service" },
  partial: { sign: "/", label: "some out" },
  down: { sign: "×", label: "down" },
  faulty: { sign: "!", label: "faulty" },
  drained: { sign: "–", label: "drained" },
  unknown: { sign: "?", label: "unknown" },
};

const LOOK_OF_STATE = {
  up: "up", down: "down", drained: "drained", disabled: "drained", unused: "drained",
  unknown: "unknown", stale: "unknown", absent: "unknown",
};

/** For the state of a link, a port or a box. A state that this page has never heard of is not healthy. */
export const lookOf = (state) => LOOK_OF_STATE[state] ?? "faulty";

export const mark = (look) => el(`span.mark.${look}`, { "aria-hidden": "true" }, LOOKS[look].sign);
export const stateLabel = (state) => el("span.state", mark(lookOf(state)), state);

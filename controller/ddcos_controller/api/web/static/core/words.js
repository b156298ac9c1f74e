// Numbers, times and lists as an operator reads them.

import { now } from "./api.js";

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => number.toLocaleString("en");
export const compact = (number) => (number < 10_000 ? count(number) : short.format(number).replace("B", "G"));
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const zone = (time) => new Date(time).toLocaleTimeString("en-GB", { timeZoneName: "short" }).split(" ").at(-1);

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

/** With the day, unless that is today. */
export function moment(time) {
  const day = (each) => new Date(each).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  return now() - new Date(time) < 86_400_000 && day(time) === day(now()) ? clock(time) : `${day(time)} ${clock(time)}`;
}

export const lasted = (from, to) => duration((new Date(to ?? now()) - new Date(from)) / 1000);

/** Such as `4:07`. */
export function countdown(time) {
  const left = Math.max(0, Math.floor((new Date(time) - now()) / 1000));
  const [hours, minutes, seconds] = [Math.floor(left / 3600), Math.floor(left / 60) % 60, left % 60];
  const two = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(seconds)}`;
}

/** `{state: number}` as "3 down, 1 unknown". */
export const byState = (counts) => Object.entries(counts)
  .sort(([, one], [, other]) => other - one)
  .map(([state, number]) => `${count(number)} ${state}`)
  .join(", ");

export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*[ ,])/, (first) => first.toUpperCase());

/** An isolated job's tenant is `job:ID:RUN`. */
export const tenantName = (tenant) => tenant?.replace(/^job:(.*):.*/, "job $1") ?? "default";

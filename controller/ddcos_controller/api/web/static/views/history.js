// What has happened: alarms, and who did what.

import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { moment } from "../core/words.js";
import { alarmList } from "../parts/alarms.js";
import { aside, card, chooser, empty, paged, table } from "../parts/blocks.js";
import { boxLink } from "../parts/links.js";
import { stateLabel } from "../parts/marks.js";

const PER_PAGE = 100;
const MOST_AUDITED = 200;

const audit = (entries) => table([
  ["Time", (entry) => moment(entry.time), "name"],
  ["By", (entry) => [el("bdi", entry.user), entry.box && [" on ", boxLink(entry.box)]]],
  ["Result", (entry) => stateLabel(entry.result)],
  ["Action", (entry) => [el("bdi", entry.action), aside(entry.detail)], "wide"],
], entries.toReversed(), { key: (entry) => entry.time });

function draw([{ items }, entries], at) {
  const [alarms, pages] = paged(items.toReversed(), at, PER_PAGE);
  return [
    chooser("How far back", "since", [["1h", "Hour"], ["", "Day"], ["7d", "Week"]]),
    el("div.halves",
      card("Alarms", pages, alarms.length ? alarmList(alarms) : empty("None.")),
      card("Audit", entries.length === MOST_AUDITED && el("span.quiet", `the last ${MOST_AUDITED}`), entries.length ? audit(entries) : empty("Nothing."))),
  ];
}

export const historyView = {
  // The audit asks every box for its direct edits.
  everyMs: 30_000,
  read: ({ since = "1d" }) => Promise.all([get("show/alarms", { since }), get("audit", { since, limit: MOST_AUDITED })]),
  draw,
};

// Lists of alarms, active or cleared.

import { el } from "../core/dom.js";
import { age, count, lasted, moment } from "../core/words.js";
import { empty, prose } from "./blocks.js";
import { boxLink, jobLink, serverLink, several } from "./links.js";

const MOST_ALARMS = 200;

function item(alarm, brief) {
  const when = alarm.cleared ? `${moment(alarm.raised)}, cleared after ${lasted(alarm.raised, alarm.cleared)}` : `for ${age(alarm.raised)}`;
  return el(
    `li.${alarm.under ? "under" : ""}`,
    { "data-key": `${alarm.kind} ${alarm.resource} ${alarm.cleared}` },
    el(`span.kind.${alarm.cleared ? "quiet" : "bad"}`, alarm.kind),
    boxLink(alarm.resource),
    alarm.host && serverLink(alarm.host),
    el("time.quiet", { datetime: alarm.raised, title: new Date(alarm.raised).toString() }, when),
    !brief && el("p",
      prose(alarm.text),
      alarm.under && el("span.quiet", ` (as last seen; nothing newer is known of ${alarm.under})`),
      alarm.grouped > 2 && el("span.quiet", ` (${count(alarm.grouped)} alarms in one)`)),
    !brief && alarm.jobs.length > 0 && el("p", el("span.quiet", "Jobs: "), several(alarm.jobs, jobLink)),
  );
}

export const alarmList = (alarms, { most = MOST_ALARMS, brief = false } = {}) => [
  el("ul.alarms", alarms.slice(0, most).map((alarm) => item(alarm, brief))),
  alarms.length > most && empty(el("a", { href: "#view=history" }, `${count(alarms.length - most)} more in the history`)),
];

/** Whole boxes and chips come before single ports, and then the newest first. A fault that one hides comes under it. */
export function byRootCause(alarms) {
  const rank = (alarm) => Number(/:(?!chip)/.test(alarm.resource));
  const sorted = alarms.toReversed().sort((one, other) => rank(one) - rank(other));
  const [roots, hidden] = [false, true].map((under) => sorted.filter((alarm) => Boolean(alarm.under) === under));
  const place = (alarm) => roots.findIndex((root) => [root.resource, ...root.affects].includes(alarm.under));
  const below = Map.groupBy(hidden, place);
  return [...roots.flatMap((root, index) => [root, ...(below.get(index) ?? [])]), ...(below.get(-1) ?? [])];
}

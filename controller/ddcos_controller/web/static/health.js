// Health at a glance, alarms and congested ports.

import { boxLink, byId, el, show, table } from "./dom.js";
import { age, bytes, clock, compact, count, duration, percent, plural } from "./words.js";

const MOST_ALARMS = 200;
const MOST_CLEARED = 20;
const TOGETHER_MS = 10_000;

export function showVerdict(tone, headline, detail, name) {
  const sign = { good: "✓", warn: "!", bad: "!", quiet: "?" }[tone];
  show(
    byId("verdict"),
    el(`span.seal.${tone}`, { "aria-hidden": "true" }, sign),
    el("div", el("strong", headline), el("span.quiet", { title: detail }, detail)),
  );
  document.title = [headline, name, "ddcos"].filter(Boolean).join(" · ");
  const icon = tone === "good" ? "web/well.svg" : "web/unwell.svg";
  if (byId("icon").getAttribute("href") !== icon) byId("icon").setAttribute("href", icon);
}

function verdict({ name, alarms, stale, drained, rollout, links_up, links_total }, congested) {
  const out = links_total - links_up;
  const notes = [
    stale.length && `${plural(stale.length, "box", "boxes")} silent`,
    out && `${plural(out, "cable")} out`,
    congested && `${plural(congested, "port")} congested`,
    !rollout.store_reachable && "store unreachable",
  ].filter(Boolean).join(" · ");
  if (!name) return ["quiet", "No intent yet", "Give it one with ddcos apply FILE"];
  if (alarms.length) return ["bad", plural(alarms.length, "alarm"), notes];
  if (stale.length) return ["quiet", "Not all heard", notes];
  if (out) return ["warn", drained.length ? "In maintenance" : "Degraded", notes];
  if (congested) return ["warn", "Congested", notes];
  return notes ? ["warn", "Read-only", notes] : ["good", "Healthy", "Every box and cable is in service"];
}

function revisionNote({ rollout: { pending }, behind }) {
  if (pending?.confirm_by) return `confirm ${pending.revision} by ${clock(pending.confirm_by)}`;
  if (pending) return `rolling out ${pending.revision}`;
  const late = Object.keys(behind).length;
  return late ? `${plural(late, "box", "boxes")} behind` : "";
}

export function showHealth(status, congested) {
  const figure = (title, value, note, short) =>
    el("div.card", el("dt", title), el("dd.value", value), el(`dd.${short ? "warn" : "quiet"}`, { title: note.textContent ?? note }, note));
  const share = (title, up, total, note) =>
    figure(title, [count(up), el("small", ` / ${count(total)}`)], up < total ? note : "all up", up < total);
  const states = Object.entries(status.links_out)
    .sort(([, one], [, other]) => other - one)
    .map(([state, number]) => `${count(number)} ${state}`);
  const weakest = status.weakest_ncp;
  const weak = weakest?.ratio < 1;
  const change = revisionNote(status);
  showVerdict(...verdict(status, congested), status.name);
  show(byId("fabric-name"), status.name);
  show(
    byId("figures"),
    share("Boxes", status.boxes_up, status.boxes_total, `${count(status.stale.length)} silent`),
    share("Fabric cables", status.links_up, status.links_total, states.join(", ")),
    share("Host ports", status.ports_up, status.ports_total, `${count(status.ports_total - status.ports_up)} not up`),
    figure("Weakest NCP", weakest ? percent(weakest.ratio) : "–", weak ? boxLink(weakest.box) : "of its links", weak),
    figure("Revision", status.revision, change || "nothing pending", change),
  );
}

export function alarmList(alarms, most = MOST_ALARMS) {
  const item = (alarm) => {
    const lasted = alarm.cleared && duration((new Date(alarm.cleared) - new Date(alarm.raised)) / 1000);
    const when = alarm.cleared ? `${clock(alarm.raised)}, for ${lasted}` : age(alarm.raised);
    return el(
      "li",
      el(`span.kind.${alarm.cleared ? "quiet" : "bad"}`, alarm.kind),
      boxLink(alarm.resource),
      alarm.alike > 0 && el("span.quiet", `+${count(alarm.alike)}`),
      el("time.quiet", { datetime: alarm.raised, title: new Date(alarm.raised).toString() }, when),
      !alarm.cleared && el("p", el("bdi", alarm.text), alarm.grouped > 2 && el("span.quiet", ` (${count(alarm.grouped)} alarms in one)`)),
    );
  };
  return [
    el("ul.alarms", alarms.slice(0, most).map(item)),
    alarms.length > most && el("p.empty", `${count(alarms.length - most)} more: ddcos show alarms`),
  ];
}

/** Whole boxes come before single ports, and then the newest first. */
export function showAlarms(alarms) {
  const rank = (alarm) => Number(alarm.resource.includes(":"));
  const sorted = [...alarms].reverse().sort((one, other) => rank(one) - rank(other));
  show(byId("alarms"), sorted.length ? alarmList(sorted) : el("p.empty", "No alarms."));
}

/** Alarms of one kind that were raised together share a line. */
export function showCleared(alarms) {
  const cleared = [];
  for (const alarm of alarms.filter((each) => each.cleared).reverse()) {
    const last = cleared.at(-1);
    if (last?.kind === alarm.kind && new Date(last.raised) - new Date(alarm.raised) < TOGETHER_MS) last.alike++;
    else cleared.push({ ...alarm, alike: 0 });
  }
  show(byId("cleared"), cleared.length ? alarmList(cleared, MOST_CLEARED) : el("p.empty", "Nothing."));
}

export function showCongestion({ window_s, total, ports }) {
  const columns = [
    ["Port", (row) => [boxLink(row.port), row.host && el("bdi.host", row.host)]],
    ["Peak VOQ", (row) => (row.peak_bytes ? bytes(row.peak_bytes) : null), "number"],
    ["NCPs", (row) => row.ingress_ncps || null, "number"],
    ["ECN", (row) => (row.ecn_marks ? compact(row.ecn_marks) : null), "number"],
    ["Paused", (row) => (row.paused_s ? `${Number(row.paused_s.toPrecision(2))} s` : null), "number"],
    ["Drops", (row) => (row.drops ? el("b.bad", compact(row.drops)) : null), "number"],
  ];
  show(byId("window"), `last ${window_s} s`);
  show(
    byId("congestion"),
    total ? table(columns, ports) : el("p.empty", "No port is queued for or paused."),
    total > 0 && el("p.empty", total > ports.length && `The worst ${ports.length} of ${count(total)}. `,
      "For the cause: ", el("code", `ddcos diagnose ${ports[0].port}`)),
  );
}

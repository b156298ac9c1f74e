// Health at a glance, alarms and congested ports.

import { boxLink, byId, el, show, table } from "./dom.js";
import { age, bytes, clock, compact, count, duration, percent, plural } from "./words.js";

const MOST_ALARMS = 200;
const MOST_CLEARED = 20;
const TOGETHER_MS = 2000;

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

const SILENCES = ["box-unreachable", "management-down"];

/** `{state: number}` as "3 down, 1 unknown". */
const byState = (counts) => Object.entries(counts)
  .sort(([, one], [, other]) => other - one)
  .map(([state, number]) => `${count(number)} ${state}`)
  .join(", ");

function verdict({ name, alarms, stale, drained, rollout, links_up, links_total, links_out, cables_total, ports_out, down_ports, boxes_total }, congested) {
  const unknown = (links_out.unknown ?? 0) + (ports_out.unknown ?? 0);
  const out = links_total - links_up - (links_out.unknown ?? 0);
  const down = (ports_out.down ?? 0) + (ports_out.shut ?? 0);
  const [first] = down_ports;
  const notes = [
    stale.length && `${plural(stale.length, "box", "boxes")} silent`,
    out && `${plural(out, cables_total === links_total ? "cable" : "link")} out`,
    down === 1 ? `${first.box}:${first.port}${first.host ? ` (${first.host})` : ""} ${first.state}` : down && `${plural(down, "host port")} down`,
    congested && `${plural(congested, "port")} congested`,
    !rollout.store_reachable && "store unreachable",
  ].filter(Boolean).join(" · ");
  if (!name) return ["quiet", "No intent yet", "Give it one with ddcos apply FILE"];
  if (stale.length === boxes_total) return ["quiet", "Unknown", notes];
  if (alarms.some((alarm) => !SILENCES.includes(alarm.kind))) return ["bad", plural(alarms.length, "alarm"), notes];
  if (stale.length || unknown) return ["quiet", "Partly unknown", notes];
  if (out || down) return ["warn", drained.length && !down ? "In maintenance" : "Degraded", notes];
  if (congested) return ["warn", "Congested", notes];
  return notes ? ["warn", "Read-only", notes] : ["good", "Healthy", "Every box, cable and host port in use is up"];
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
  const share = (title, up, total, note, short) =>
    figure(title, [up || !note.includes("unknown") ? count(up) : "?", el("small", ` / ${count(total)}`)], up < total ? note : "all up", short);
  const { links_out, ports_out } = status;
  const weakest = status.weakest_ncp;
  const weak = weakest?.ratio < 1;
  const change = revisionNote(status);
  showVerdict(...verdict(status, congested), status.name);
  show(byId("fabric-name"), status.name);
  show(
    byId("figures"),
    share("Boxes", status.boxes_up, status.boxes_total, `${count(status.stale.length)} silent`, status.stale.length > 0),
    share(status.cables_total === status.links_total ? "Fabric cables" : "Fabric links", status.links_up, status.links_total, byState(links_out), Object.keys(links_out).some((state) => state !== "unknown")),
    share("Host ports", status.ports_up, status.ports_total, byState(ports_out), Boolean(ports_out.down || ports_out.shut)),
    figure("Weakest NCP", weakest ? percent(weakest.ratio) : "?", weak ? boxLink(weakest.box) : weakest ? "of its links" : "unknown", weak),
    figure("Revision", status.revision, change || "nothing pending", change),
  );
}

export function alarmList(alarms, most = MOST_ALARMS) {
  const item = (alarm) => {
    const lasted = alarm.cleared && duration((new Date(alarm.cleared) - new Date(alarm.raised)) / 1000);
    const when = alarm.cleared ? `${clock(alarm.raised)}, for ${lasted}` : age(alarm.raised);
    return el(
      `li.${alarm.under ? "under" : ""}`,
      el(`span.kind.${alarm.cleared ? "quiet" : "bad"}`, alarm.kind),
      boxLink(alarm.resource),
      alarm.host && el("bdi.server", alarm.host),
      alarm.alike > 0 && el("span.quiet", `+${count(alarm.alike)}`),
      el("time.quiet", { datetime: alarm.raised, title: new Date(alarm.raised).toString() }, when),
      !alarm.cleared && el("p", el("bdi", alarm.text), alarm.under && el("span.quiet", ` (as last seen; nothing newer is known of ${alarm.under})`), alarm.grouped > 2 && el("span.quiet", ` (${count(alarm.grouped)} alarms in one)`)),
    );
  };
  return [
    el("ul.alarms", alarms.slice(0, most).map(item)),
    alarms.length > most && el("p.empty", `${count(alarms.length - most)} more: ddcos show alarms`),
  ];
}

/** Whole boxes come before single ports, and then the newest first. A fault that one hides comes under it. */
export function showAlarms({ alarms, stale }) {
  const rank = (alarm) => Number(alarm.resource.includes(":"));
  const sorted = [...alarms].reverse().sort((one, other) => rank(one) - rank(other));
  const [roots, hidden] = [false, true].map((under) => sorted.filter((alarm) => Boolean(alarm.under) === under));
  const place = (alarm) => roots.findIndex((root) => [root.resource, ...root.affects].includes(alarm.under));
  const below = Map.groupBy(hidden, place);
  const nested = [...roots.flatMap((root, index) => [root, ...(below.get(index) ?? [])]), ...(below.get(-1) ?? [])];
  show(byId("alarms"), nested.length ? alarmList(nested) : el("p.empty", stale.length ? "Unknown until every box is heard." : "No alarms."));
}

/** Alarms of one kind that were raised together, and cleared together, share a line. */
export function showCleared(alarms) {
  const cleared = [];
  for (const alarm of alarms.filter((each) => each.cleared).reverse()) {
    const last = cleared.at(-1);
    const close = (time) => Math.abs(new Date(last[time]) - new Date(alarm[time])) < TOGETHER_MS;
    if (last?.kind === alarm.kind && !alarm.host && close("raised") && close("cleared")) last.alike++;
    else cleared.push({ ...alarm, alike: 0 });
  }
  show(byId("cleared"), cleared.length ? alarmList(cleared, MOST_CLEARED) : el("p.empty", "Nothing."));
}

export function showCongestion({ window_s, total, ports }, silent) {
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
    total ? table(columns, ports) : el("p.empty", `No port is ${silent ? "known to be " : ""}queued for or paused.`),
    total > 0 && el("p.empty", total > ports.length && `The worst ${ports.length} of ${count(total)}. `,
      "For the cause: ", el("code", `ddcos diagnose ${ports[0].port}`)),
  );
}

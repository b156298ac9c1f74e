// The first view, around the map: figures, alarms and congested ports.

import { byId, el, show } from "../core/dom.js";
import { silences } from "../core/fabric.js";
import { byState, count, moment, percent, plural } from "../core/words.js";
import { alarmList, byRootCause } from "../parts/alarms.js";
import { empty } from "../parts/blocks.js";
import { congestedList } from "../parts/congestion.js";
import { boxLink } from "../parts/links.js";

const MOST_CLEARED = 20;

function revisionNote({ rollout: { pending }, behind }) {
  if (pending?.confirm_by) return `confirm ${pending.revision} by ${moment(pending.confirm_by)}`;
  if (pending) return `rolling out ${pending.revision}`;
  const late = Object.keys(behind).length;
  return late ? `${plural(late, "box", "boxes")} behind` : "";
}

function figures(status) {
  const figure = (title, value, note, short) =>
    el("div.card", el("dt", title), el("dd.value", value), el(`dd.${short ? "warn" : "quiet"}`, note));
  const share = (title, up, total, note, short) =>
    figure(title, [up || !note.includes("unknown") ? count(up) : "?", el("small", ` / ${count(total)}`)], up < total ? note : "all up", short);
  const faulty = (out) => Object.keys(out).some((state) => state !== "unknown");
  const { links_out, cables_out, ports_out, weakest_ncp: weakest, stale } = status;
  const [weak, change] = [weakest?.ratio < 1, revisionNote(status)];
  const unseen = status.chips_total - status.chips_up;
  return [
    share("Boxes", status.boxes_up, status.boxes_total, byState(Object.fromEntries(silences())), stale.length > 0),
    status.chips_total > status.boxes_total && share("Chips", status.chips_up, status.chips_total, `${count(unseen)} unseen`, unseen > 0),
    share("Fabric cables", status.cables_up, status.cables_total, byState(cables_out), faulty(cables_out)),
    status.links_total > status.cables_total && share("Links", status.links_up, status.links_total, byState(links_out), faulty(links_out)),
    share("Host ports", status.ports_up, status.ports_total, byState(ports_out), Boolean(ports_out.down || ports_out.shut)),
    figure("Weakest NCP", weakest ? percent(weakest.ratio) : "?", weak ? boxLink(weakest.box) : weakest ? "of its links" : "unknown", weak),
    figure("Revision", status.revision, change || "nothing pending", change),
  ];
}

export function showOverview(status, { window_s, total, ports }) {
  const silent = status.stale.length > 0;
  show(byId("figures"), figures(status));
  show(byId("alarms"), status.alarms.length
    ? alarmList(byRootCause(status.alarms))
    : empty(silent ? "Unknown until every box is heard." : "No alarms."));
  show(byId("window"), `last ${window_s} s`);
  show(
    byId("congestion"),
    total ? congestedList(ports) : empty(`No port is ${silent ? "known to be " : ""}queued for or paused.`),
    total > ports.length && empty(`The worst ${ports.length} of ${count(total)}.`),
  );
}

export function showCleared(alarms) {
  const cleared = alarms.filter((each) => each.cleared).reverse();
  show(byId("cleared"), cleared.length ? alarmList(cleared, { most: MOST_CLEARED, brief: true }) : empty("Nothing."));
}

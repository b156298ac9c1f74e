// What an operator can do: for each action its route, its command, and what is said before and after.

import { get, send } from "../core/api.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { moment, plural } from "../core/words.js";
import { disruptions, drainForecast, touchedJobs } from "./forecasts.js";

const made = (verb) => ({ changed, revision }) => (changed.length ? `${verb} (revision ${revision}).` : "Nothing had to change.");

const portAction = (verb, done, enabled) => ({
  verb,
  needs: "ports",
  title: ({ target, host }) => [target, host && [" (", el("bdi", host), ")"]],
  reachesBoxes: true,
  command: ({ target }) => ["port", "set", target, `enabled=${enabled}`],
  send: ({ target }, query, force) => send("PATCH", `ports/${encodeURIComponent(target)}`, { ...query, force }, { enabled }),
  foresee: (outcome, { host, jobs }) => [
    el("p", enabled ? "The port carries traffic again." : ["The port stops all traffic", host && [" of ", el("bdi", host)], "."]),
    disruptions(outcome),
    !enabled && touchedJobs(jobs),
  ],
  report: made(done),
});

const pendingAction = (verb, cancel, foreseen, done) => ({
  verb,
  needs: "confirm",
  title: ({ revision }) => `revision ${revision}`,
  command: ({ revision }) => ["confirm", String(revision), ...(cancel ? ["--cancel"] : [])],
  async send({ revision }, query) {
    const [entry] = query.dry_run ? await get("history", { limit: 1 }) : [];
    return { ...(await send("POST", "confirm", { ...query, revision, cancel })), entry };
  },
  foresee: ({ entry: { user, time, summary, message, changed } }) => [
    el("p", el("bdi", user), ` changed ${plural(changed.length, "box", "boxes")} at ${moment(time)}: `, el("bdi", message || summary)),
    el("p", foreseen),
  ],
  report: () => done,
});

/** `needs` is a word of the token's `may_change`. `send` is called for the dry run too. */
export const ACTIONS = {
  drain: {
    verb: "Drain",
    needs: "drain",
    reachesBoxes: true,
    command: ({ targets }) => ["drain", ...targets],
    send: ({ targets }, query, force) => send("POST", "drain", query, { targets, force }),
    foresee: drainForecast,
    report: (outcome) => (outcome.isolated
      ? `${made("Drained")(outcome)} The chips have isolated the links, so they may be pulled.`
      : "The drain is recorded, but the chips were not seen to follow. Do not pull a cable yet."),
  },
  undrain: {
    verb: "Undrain",
    needs: "undrain",
    reachesBoxes: true,
    command: ({ targets }) => ["undrain", ...targets],
    send: ({ targets }, query) => send("POST", "undrain", query, { targets }),
    foresee: ({ changed }) => el("p", changed.length ? "Its sound links go back into service." : "The intent does not drain it, so nothing would change."),
    report: made("Undrained"),
  },
  shut: portAction("Shut", "Shut", false),
  enable: portAction("Enable", "Enabled", true),
  confirm: pendingAction("Confirm", false, "The revision stays, and the boxes stop their timers.", "Confirmed."),
  cancel: pendingAction("Cancel", true, "Every box goes back to the revision before it, now.", "Cancelled, and reverted."),
  approve: {
    verb: "Approve",
    needs: "ztp",
    asksName: true,
    title: ({ serial }) => el("bdi", serial),
    command: ({ serial, name }) => ["ztp", "approve", serial, name || "NAME"],
    send: ({ serial, name }, query) => send("POST", "ztp/approve", query, { serial, name }),
    foresee: (_, { name }) => el("p", "The box gets the credentials and the configuration of ", el("bdi", name), " when it next asks."),
    report: () => "Approved.",
  },
  replace: {
    verb: "Replace",
    needs: "boxes",
    reachesBoxes: true,
    command: ({ target, serial }) => ["replace", target, "--serial", serial],
    send: ({ target, serial }, query) => send("POST", `boxes/${target}/replace`, query, { serial }),
    foresee: (_, { serial }) => el("p", "The old box is revoked, the fabric key is rotated, and ", el("bdi", serial), " takes its name."),
    report: ({ waiting_for }) => (waiting_for ? `The name is given. The new box waits for ${waiting_for}.` : "Replaced, and in service."),
  },
};

export const placesOf = ({ target, targets }) => targets ?? [target];
export const actionTitle = (action, given) => [`${action.verb} `, action.title?.(given) ?? placesOf(given).join(" and ")];

/** Null unless the token's role allows it. `action-dialog.js` hears the click. */
export function actionButton(kind, given) {
  const about = { type: "button", "data-action": kind, "data-given": JSON.stringify(given), "data-key": ACTIONS[kind].needs === "confirm" ? kind : "action" };
  return fabric.caller.may_change.includes(ACTIONS[kind].needs) ? el("button.act", about, actionTitle(ACTIONS[kind], given), "…") : null;
}

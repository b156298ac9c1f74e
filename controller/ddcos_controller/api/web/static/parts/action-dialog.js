// Asks before an action: its dry run comes first, with the command that does the same.

import { Unanswered } from "../core/api.js";
import { byId, el, show } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { named } from "../core/names.js";
import { plural, sentence } from "../core/words.js";
import { ACTIONS, actionTitle, placesOf } from "./actions.js";
import { notes } from "./blocks.js";
import { several } from "./links.js";

const TYPING_MS = 300;
const UNSURE = "The controller did not answer, so it is unknown whether this was done. Look at the changes before you try again.";

/** The action in hand. `phase` is `typing`, `foreseeing`, `asking`, `running` or `ended`. */
let asked = null;

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function command({ action, given, force, unreachable }) {
  const words = action.command(given).map((word) => (placesOf(given).includes(word) ? named(word) : word));
  return ["ddcos", ...words.map(quoted), force && "--force", unreachable && "--allow-unreachable"].filter(Boolean).join(" ");
}

const check = (name, text) => el("label.check", { "data-key": name },
  el("input", { type: "checkbox", name, disabled: ["running", "ended"].includes(asked.phase) }), text);

const mayRun = ({ phase, outcome, force }) => phase === "asking" && Boolean(outcome) && (force || !outcome.objections?.length);

function result({ action, outcome, error, phase }) {
  if (error) return el("p.banner", el("bdi", phase === "ended" && error instanceof Unanswered ? UNSURE : sentence(error.message)));
  const warnings = notes(outcome?.warnings ?? [], "warn");
  if (phase !== "ended") return [warnings, el("p.quiet", { foreseeing: "Working out what it would do, which may take a minute in a large fabric…", running: "Working…" }[phase])];
  return [
    el("p", el("b", action.report(outcome))),
    outcome.lagging?.length > 0 && el("p.warn", "Unreachable, and left to catch up: ", several(outcome.lagging, String)),
    warnings,
  ];
}

function draw() {
  const { action, given, outcome, phase } = asked;
  const [ended, silent] = [phase === "ended", fabric.status.stale.length];
  const objections = (!ended && outcome?.objections) || [];
  show(
    byId("action-form"),
    el("h2", { id: "action-title" }, actionTitle(action, given), !ended && "?"),
    action.asksName && !ended && el("label.field", "Its slot or host name",
      el("input", { name: "name", value: given.name, placeholder: "ncp-1-7", autocomplete: "off", autocapitalize: "off" })),
    el("div.stack", { "aria-live": "polite" },
      !ended && outcome && action.foresee(outcome, given),
      notes(objections.map(sentence), "bad"),
      result(asked)),
    !ended && (objections.length > 0 || asked.force) && check("force", "Go on in spite of that"),
    !ended && action.reachesBoxes && (silent > 0 || asked.unreachable) &&
      check("unreachable", `Let boxes that do not answer catch up later (${plural(silent, "box", "boxes")} now)`),
    el("p.quiet", { "data-key": "audit" }, "It is audited as ", el("bdi", fabric.caller.name), ". The same by command:"),
    el("pre.command", el("bdi", command(asked))),
    el("div.buttons", { "data-key": "buttons" },
      el("button", { type: "button", id: "dismiss", "data-key": "dismiss" }, ended || phase === "running" ? "Close" : "Do nothing"),
      !ended && el("button.primary", { disabled: !mayRun(asked) }, actionTitle(action, given))),
  );
}

/** A later request takes this one's place, and then its answer is dropped. */
async function request(phase, next) {
  const mine = (asked = { ...asked, phase, error: null });
  draw();
  const query = { dry_run: next === "asking", allow_unreachable: mine.unreachable || undefined };
  const answer = await mine.action.send(mine.given, query, mine.force).then((outcome) => ({ outcome }), (error) => ({ error, outcome: null }));
  if (asked !== mine || !fabric.status) return;
  asked = { ...asked, ...answer, phase: next };
  draw();
}

const foresee = () => request("foreseeing", "asking");

function open(kind, given) {
  const action = ACTIONS[kind];
  asked = { action, given, force: false, unreachable: false, phase: "typing" };
  show(byId("action-form"));
  draw();
  byId("action").showModal();
  (action.asksName ? byId("action-form").elements.name : byId("dismiss")).focus();
  if (!action.asksName || given.name) foresee();
}

function onInput({ target }) {
  if (target.name === "force") asked.force = target.checked;
  else if (target.name === "unreachable") {
    asked.unreachable = target.checked;
    foresee();
  } else {
    const mine = (asked = { ...asked, given: { ...asked.given, name: target.value.trim() }, phase: "typing", outcome: null, error: null });
    setTimeout(() => asked === mine && mine.given.name && foresee(), TYPING_MS);
  }
  draw();
}

/** `acted` is called when an action has ended, well or not. */
export function startActions(acted) {
  addEventListener("click", ({ target }) => {
    const button = target.closest("[data-action]");
    if (button) open(button.dataset.action, JSON.parse(button.dataset.given));
    if (target.id === "dismiss") byId("action").close();
  });
  // The button that had the focus may have gone with what it acted on.
  byId("action").addEventListener("close", () => {
    if (!document.activeElement.matches("body, #action *")) return;
    document.querySelector(byId("detail").open ? "#close-detail" : "#views [aria-current]")?.focus();
  });
  byId("action-form").addEventListener("input", onInput);
  byId("action-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!mayRun(asked)) return;
    byId("dismiss").focus();
    await request("running", "ended");
    acted();
  });
}

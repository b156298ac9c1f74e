// Work orders by rack, for a phone or a printer. A line ticks itself off when its fault is seen to be gone.

import { over } from "../core/address.js";
import { get, now } from "../core/api.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { count, moment, plural, sentence } from "../core/words.js";
import { actionButton } from "../parts/actions.js";
import { card, chooser, prose } from "../parts/blocks.js";
import { boxLink, several } from "../parts/links.js";

const TICKS = { open: ["", "to do"], "out-of-service": ["–", "out of service"], done: ["✓", "done"] };

function actions({ kind, state, serial, replaces, name_taken, pulls: targets, in_service, drained }) {
  if (kind === "provisioning-held" && name_taken) return [actionButton("replace", { serial, target: replaces })];
  if (kind === "provisioning-held") return [actionButton("approve", { serial, name: replaces ?? "" })];
  if (state === "done") return [];
  return [in_service > 0 && actionButton("drain", { targets }), drained > 0 && actionButton("undrain", { targets })];
}

/** What a technician must know before touching it. */
function caution({ state, pulls, in_service, drained }) {
  const afterwards = "Put it back in service afterwards, to see whether it is mended.";
  if (in_service > 0) return `Have ${pulls.join(" and ")} drained first: the work takes out ${plural(in_service, "link")} in service.`;
  if (drained > 0) return `It is drained, and may be pulled. ${afterwards}`;
  return state === "out-of-service" && `It is shut. ${afterwards}`;
}

function line(order) {
  const { kind, resource, serial, state, fix, text, steps, since, ended, rack_unit, pulls } = order;
  const [done, buttons] = [state === "done", actions(order).filter(Boolean)];
  const [sign, said] = TICKS[state];
  return el(`li.order.${state}`, { "data-key": resource && !serial ? `${kind} ${resource}` : serial ?? resource },
    el("span.tick", { role: "img", "aria-label": said }, sign),
    el("div",
      el("p.task", prose(sentence(fix))),
      steps.length > 0 && el("ol", steps.map((step) => el("li", prose(sentence(step.fix))))),
      !done && text && el("p", prose(sentence(text))),
      !done && caution(order) && el("p.warn", caution(order)),
      el("p.quiet", several([
        rack_unit && `U${rack_unit}`,
        resource && boxLink(pulls[0] ?? resource),
        done ? `done at ${moment(ended ?? since)}` : since && `since ${moment(since)}`,
      ].filter(Boolean), (each) => each)),
      buttons.length > 0 && el("div.buttons", buttons)));
}

const toDo = (orders) => orders.filter((order) => order.state !== "done").length;

function draw({ racks, total, orders }, { rack }) {
  const byRack = Map.groupBy(orders, (order) => order.rack);
  const silent = fabric.status.stale.length;
  const rackCard = ([name, own]) => el("section.card.rack", { "data-key": name },
    el("div.heading",
      el("h3", name ? el("a", { href: over({ rack: name }) }, "Rack ", el("bdi", name)) : "No rack given"),
      el("span.quiet", `${count(toDo(own))} to do`)),
    el("ul", own.map(line)));
  return el("div.stack.orders",
    card("Work orders", el("span.quiet", new Date(now()).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" })),
      el("p", toDo(orders) ? `${count(toDo(orders))} to do.` : "Nothing to do.",
        total > orders.length && ` These are the first ${count(orders.length)} of ${count(total)}.`,
        silent > 0 && " Faults on boxes that do not answer are unseen."),
      rack && el("p", "In rack ", el("bdi", rack), ": ", Object.hasOwn(racks, rack) ? several(racks[rack], (box) => boxLink(box), 48) : "no box"),
      rack && chooser("Racks", "rack", [["", "All racks"]])),
    [...byRack].map(rackCard));
}

export const workView = { subject: (at) => at.rack, read: (at) => get("work-orders", { rack: at.rack }), draw };

// Work orders by rack, for a phone or a printer. A line ticks itself off when its fault is seen to be gone.

import { over } from "../core/address.js";
import { get, now } from "../core/api.js";
import { el } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { count, moment, sentence } from "../core/words.js";
import { actionButton } from "../parts/actions.js";
import { card, chooser, empty } from "../parts/blocks.js";
import { boxLink, several } from "../parts/links.js";

const TICKS = { open: ["", "to do"], "out-of-service": ["–", "out of service"], done: ["✓", "done"] };
/** Faults of a cable that may still carry cells. */
const DRAIN_FIRST = ["optic-degrading", "link-errors", "link-flapping"];

function action({ kind, state, resource, serial, replaces, name_taken }) {
  if (kind === "provisioning-held" && name_taken) return actionButton("replace", { serial, target: replaces });
  if (kind === "provisioning-held") return actionButton("approve", { serial, name: replaces ?? "" });
  if (!resource?.includes(":fab")) return null;
  if (state === "out-of-service") return actionButton("undrain", { target: resource });
  return state === "open" && DRAIN_FIRST.includes(kind) && actionButton("drain", { target: resource });
}

function line(order) {
  const { kind, resource, serial, state, fix, text, steps, since, rack_unit } = order;
  const [sign, said] = TICKS[state];
  return el(`li.order.${state}`, { "data-key": resource && !serial ? `${kind} ${resource}` : serial ?? resource },
    el("span.tick", { role: "img", "aria-label": said }, sign),
    el("div",
      el("p.task", el("bdi", sentence(fix))),
      steps.length > 0 && el("ol", steps.map((step) => el("li", el("bdi", sentence(step.fix))))),
      state !== "done" && text && el("p", el("bdi", sentence(text))),
      state === "out-of-service" && el("p.warn", "It is drained or shut. Put it back in service afterwards, to see whether it is mended."),
      el("p.quiet", several([state === "done" && "Done", rack_unit && `U${rack_unit}`, resource && boxLink(resource), since && `${state === "done" ? "from" : "since"} ${moment(since)}`].filter(Boolean), (each) => each)),
      action(order)));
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

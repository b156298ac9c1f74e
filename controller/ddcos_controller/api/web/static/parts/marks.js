// The marks of states. Every look has a sign of its own, so that colour is never the only difference.

import { el } from "../core/dom.js";

export const LOOKS = {
  up: { sign: "", label: "in service" },
  failing: { sign: "~", label: "failing" },
  partial: { sign: "/", label: "some out" },
  down: { sign: "×", label: "down" },
  faulty: { sign: "!", label: "faulty" },
  drained: { sign: "–", label: "drained" },
  unused: { sign: "·", label: "unused" },
  unknown: { sign: "?", label: "unknown" },
};

const STATES = {
  up: ["up", "established", "clean", "ok", "current"],
  failing: ["failing"],
  down: ["down", "failed", "reverted", "refused"],
  drained: ["drained", "disabled", "pending"],
  unused: ["unused", "superseded"],
  unknown: ["unknown", "stale", "absent"],
};
const LOOK_OF = new Map(Object.entries(STATES).flatMap(([look, states]) => states.map((state) => [state, look])));

/** A state that this page has never heard of is not healthy. */
export const lookOf = (state) => LOOK_OF.get(state) ?? "faulty";

export const mark = (look) => el(`span.mark.${look}`, { "aria-hidden": "true" }, LOOKS[look].sign);
export const stateLabel = (state) => el("span.state", mark(lookOf(state)), state);

/** `labels` gives a word for each look. */
export const legend = (labels) => Object.entries(labels).map(([look, label]) => el("li.state", mark(look), label));

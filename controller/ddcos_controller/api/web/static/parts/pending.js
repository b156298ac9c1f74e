// The revision that is on its way or waits for confirmation. It stands above every view.

import { byId, el, show } from "../core/dom.js";
import { fabric } from "../core/fabric.js";
import { countdown, moment, plural } from "../core/words.js";
import { actionButton } from "./actions.js";
import { revisionLink } from "./links.js";

export function pendingBanner() {
  const { rollout: { pending }, on_pending } = fabric.status;
  const { revision, confirm_by } = pending ?? {};
  return pending && el("div.banner.pending", confirm_by
    ? [
      el("p", "Unless it is confirmed, ", revisionLink(revision), " reverts in ",
        el("b", { role: "timer" }, countdown(confirm_by)), `, at ${moment(confirm_by)}.`),
      el("div.buttons", actionButton("confirm", { revision }), actionButton("cancel", { revision })),
    ]
    : el("p", "Rolling out ", revisionLink(revision), `: it is on ${plural(on_pending, "box", "boxes")} so far.`));
}

export const showPending = () => show(byId("pending"), pendingBanner());

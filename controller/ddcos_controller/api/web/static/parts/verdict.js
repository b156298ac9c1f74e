// The fabric's health in a word and a line: on the first view, and in the tab's title and icon.

import { byId, el, show } from "../core/dom.js";
import { silences } from "../core/fabric.js";
import { plural } from "../core/words.js";

const SILENCES = ["box-unreachable", "management-down"];
const SIGNS = { good: "✓", warn: "!", bad: "!", quiet: "?" };

// These are here, and not files, since the second is needed when the controller has stopped.
const icon = (paths) => `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${paths}</svg>`)}`;
const WELL = icon('<path fill="#2a8a6e" d="M1 1h6v6H1zM9 1h6v6H9zM1 9h6v6H1zM9 9h6v6H9z"/>');
const UNWELL = icon('<path fill="#d13c2e" d="M8 0l8 15H0z"/><path fill="#fff" d="M7 5h2v5H7zM7 11h2v2H7z"/>');

export function showVerdict([tone, headline, detail], name) {
  show(
    byId("verdict"),
    el(`span.seal.${tone}`, { "aria-hidden": "true" }, SIGNS[tone]),
    el("div", el("strong", headline), el("span.quiet", detail)),
  );
  document.title = [headline, name, "ddcos"].filter(Boolean).join(" · ");
  const wanted = tone === "good" ? WELL : UNWELL;
  if (byId("icon").getAttribute("href") !== wanted) byId("icon").setAttribute("href", wanted);
}

/** As `[tone, headline, detail]`. */
export function verdict(status, congested) {
  const { name, alarms, unconfirmed, stale, drained, rollout, links_up, links_total, links_out, cables_total, ports_out, down_ports, boxes_total } = status;
  const unknown = (links_out.unknown ?? 0) + (ports_out.unknown ?? 0);
  const out = links_total - links_up - (links_out.unknown ?? 0);
  const down = (ports_out.down ?? 0) + (ports_out.shut ?? 0);
  const [first] = down_ports;
  const notes = [
    ...silences().map(([state, number]) => `${plural(number, "box", "boxes")} ${state}`),
    out && `${plural(out, cables_total === links_total ? "cable" : "link")} out`,
    down === 1 ? `${first.box}:${first.port}${first.host ? ` (${first.host})` : ""} ${first.state}` : down && `${plural(down, "host port")} down`,
    !out && unconfirmed.length && `${plural(unconfirmed.length, "link")} in doubt`,
    congested && `${plural(congested, "port")} congested`,
    !rollout.store_reachable && "store unreachable",
  ].filter(Boolean).join(" · ");
  if (!name) return ["quiet", "No intent yet", "Give it one with ddcos apply FILE"];
  if (stale.length === boxes_total) return ["quiet", "Unknown", notes];
  if (alarms.some((alarm) => !SILENCES.includes(alarm.kind))) return ["bad", plural(alarms.length, "alarm"), notes];
  if (stale.length || unknown) return ["quiet", "Partly unknown", notes];
  if (out || down) return ["warn", drained.length && !down ? "In maintenance" : "Degraded", notes];
  if (unconfirmed.length) return ["quiet", "Partly unknown", notes];
  if (congested) return ["warn", "Congested", notes];
  return notes ? ["warn", "Read-only", notes] : ["good", "Healthy", "Every box, cable and host port in use is up"];
}

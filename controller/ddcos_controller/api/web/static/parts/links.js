// Names as links to their details.

import { over } from "../core/address.js";
import { el } from "../core/dom.js";
import { isSlot } from "../core/names.js";
import { count } from "../core/words.js";

export function placeHref(resource) {
  const [box, port] = resource.split(":");
  return over({ box, port });
}

/** A box or an endpoint. Alarms also name things that have no detail, such as `history`. */
export const boxLink = (resource, text = resource) =>
  isSlot(resource.split(":")[0]) ? el("a.name", { href: placeHref(resource) }, text) : el("bdi.name", text);

/** A server, a NIC or a host list. */
export const serverLink = (host) => el("a.server", { href: over({ server: host.split(":")[0] }) }, el("bdi", host));

export const jobLink = (job) => el("a.server", { href: over({ job }) }, el("bdi", job));

export const revisionLink = (revision) => el("a", { href: over({ revision }) }, `revision ${revision}`);

/** With commas between, and at most so many. */
export const several = (items, link, most = 8) => [
  items.slice(0, most).map((item, index) => [index > 0 && ", ", link(item)]),
  items.length > most && ` and ${count(items.length - most)} more`,
];

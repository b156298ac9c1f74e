// One search for everything. What has only one meaning opens at once.

import { go, href, over } from "../core/address.js";
import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { count } from "../core/words.js";
import { card, empty, table } from "../parts/blocks.js";
import { placeHref } from "../parts/links.js";

const PATIENCE_MS = 3000;
const HREFS = {
  box: placeHref,
  port: placeHref,
  server: (server) => over({ server }),
  job: (job) => over({ job }),
  rack: (rack) => href({ view: "work", rack }),
  tenant: () => href({ view: "border" }),
  serial: () => href({ view: "work" }),
};

export async function find(q) {
  // The results say what went wrong, if anything did, and that a slow search is under way.
  const { hits } = await get("search", { q }, PATIENCE_MS).catch(() => ({ hits: [] }));
  const best = hits[0]?.exact ? hits.filter((hit) => hit.exact) : hits;
  go(best.length === 1 ? HREFS[best[0].kind](best[0].name) : href({ view: "search", q }));
}

function draw({ total, hits }, { q }) {
  const name = (hit) => el("a.server", { href: HREFS[hit.kind](hit.name) }, HREFS[hit.kind] === placeHref ? hit.name : el("bdi", hit.name));
  return card("Search", el("span.quiet", el("bdi", q), `: ${total > hits.length ? `the first ${hits.length} of ` : ""}${count(total)}`), hits.length
    ? table([["Name", name, "name"], ["Kind", (hit) => hit.kind], ["Found by", (hit) => el("bdi", hit.matched), "wide"]], hits)
    : empty("No server, NIC, address, box, rack, serial, optic, tenant or job has that."));
}

export const searchView = { everyMs: 30_000, subject: (at) => at.q, read: ({ q = "" }) => get("search", { q }), draw };

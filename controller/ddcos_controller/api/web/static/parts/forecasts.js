// What a change would do, from its dry run.

import { el } from "../core/dom.js";
import { percent, plural } from "../core/words.js";
import { table } from "./blocks.js";
import { several } from "./links.js";

const MOST_ROUTES = 10;
const text = (each) => el("bdi", each);

export const touchedJobs = (jobs) =>
  jobs.length > 0 && el("p.warn", `It touches ${plural(jobs.length, "job")}: `, several(jobs, text), ".");

export const disruptions = (outcome) => outcome.disruptions.map(({ where, ports, effect }) =>
  el("p", `${where} ${ports}: `, text(effect)));

function routes({ sessions_lost, routes_moved, routes_lost, routes_unreachable, lost_routes, routes_unknown }) {
  return [
    sessions_lost.map(({ peer, port, accepted }) =>
      el("p.warn", `Out of use: the BGP session with ${peer} on ${port}, which gives ${plural(accepted, "route")}.`)),
    routes_moved + routes_lost > 0 && el("p", `Routes: ${plural(routes_moved, "keeps", "keep")} another next hop, `,
      `${plural(routes_lost - routes_unreachable, "falls", "fall")} back to a shorter route, and ${plural(routes_unreachable, "has", "have")} no way left.`),
    lost_routes.length > 0 && table([
      ["Prefix", (route) => route.prefix],
      ["Tenant", (route) => text(route.tenant ?? "default")],
      ["Falls back to", (route) => route.falls_back_to ?? "nothing"],
    ], lost_routes.slice(0, MOST_ROUTES)),
    routes_unknown.length > 0 && el("p.warn", "The routes of ", several(routes_unknown, String), " cannot be read, and are not counted on."),
  ];
}

export function drainForecast(outcome) {
  const { links_drained, worst_pair, worst_pair_ratio, worst_pair_gbps, min_capacity, hosts_cut_off: hosts } = outcome;
  const named = hosts.map(({ host }) => host).filter(Boolean);
  return [
    el("p", `It takes ${plural(links_drained, "link")} out of service.`),
    worst_pair.length > 0 && el("p", `The worst pair, ${worst_pair.join(" to ")}, keeps `, el("b", percent(worst_pair_ratio)),
      ` of its bandwidth, or ${worst_pair_gbps.toLocaleString("en", { maximumFractionDigits: 0, roundingMode: "halfEven" })} Gb/s. The floor is ${percent(min_capacity)}.`),
    // The objections count the ports that are cut off.
    !hosts.length && el("p", "No host is cut off."),
    named.length > 0 && el("p.bad", "It cuts off ", several(named, text),
      hosts.length > named.length && `, and ${plural(hosts.length - named.length, "port")} with no named host`, "."),
    touchedJobs(outcome.jobs),
    routes(outcome),
  ];
}

// Host ports, as a box's detail and a server's show them.

import { get } from "../core/api.js";
import { el } from "../core/dom.js";
import { bytes, tenantName } from "../core/words.js";
import { aside, facts, tableSection, trouble } from "./blocks.js";
import { actionButton } from "./actions.js";
import { senders } from "./congestion.js";
import { jobLink, serverLink, several } from "./links.js";
import { lookOf, stateLabel } from "./marks.js";

export const endOf = (row) => `${row.box}:${row.port}`;
const seconds = (number) => (number ? `${number.toFixed(2)} s` : el("span.quiet", "0"));
const counted = (cell) => (port) => port.counters && cell(port.counters);

export const faultsFirst = (rows) => {
  const rank = (row) => ({ up: 1, unused: 2 })[lookOf(row.state)] ?? 0;
  return rows.toSorted((one, other) => rank(one) - rank(other));
};

/** Each port as the controller knows it, with `counters` if its box could be read, and `congested` if it is. */
export async function readHostPorts(end, boxAnswers = true) {
  const [ports, { items, missing }, congestion] = await Promise.all([
    get("host-ports", { end }),
    boxAnswers ? get("show/ports", { box: end }) : { items: [], missing: {} },
    get("congestion", { end }),
  ]);
  const counters = new Map(items.map((row) => [endOf(row), row]));
  const congested = (port) => congestion.ports.find((row) => row.port === endOf(port));
  return {
    ports: ports.map((port) => ({ ...port, counters: counters.get(endOf(port)), congested: congested(port) })),
    windowS: congestion.window_s,
    missing,
  };
}

export const hostPortTable = (ports, name, chosen) => tableSection("Host ports", [
  ["Port", name, "name"],
  ["State", (port) => [stateLabel(port.state), port.congested && el("span.aside.warn", "congested")]],
  ["Host", (port) => [port.host && serverLink(port.host), [...port.host_addresses, port.description].map(aside)], "wide"],
  ["Tenant", (port) => port.tenant && el("bdi", tenantName(port.tenant))],
  ["In", counted((row) => bytes(row.in_bytes)), "number"],
  ["Out", counted((row) => bytes(row.out_bytes)), "number"],
  ["Drops", counted((row) => trouble(row.discards)), "number"],
  ["Errors", counted((row) => trouble(row.errors)), "number"],
  ["Pause sent", counted((row) => seconds(row.pause_sent_s)), "number"],
  ["Pause received", counted((row) => seconds(row.pause_received_s)), "number"],
], faultsFirst(ports), { chosen });

/** One port, with what can be done to it. */
export function hostPortFocus(port, windowS) {
  const off = port.state === "disabled" || port.state === "shut";
  return [
    facts({
      State: stateLabel(port.state),
      Host: port.host && serverLink(port.host),
      "Host's address": port.host_addresses.join(", "),
      Gateway: port.counters?.addresses.join(", "),
      LLDP: port.heard.join(", "),
      Speed: `${port.speed_gbps}G`,
      MTU: port.counters?.mtu,
      Tenant: tenantName(port.tenant),
      Jobs: port.jobs.length > 0 && several(port.jobs, jobLink),
      Description: port.description,
    }),
    port.congested && senders(port.congested, windowS),
    actionButton(off ? "enable" : "shut", { target: endOf(port), host: port.host, jobs: port.jobs }),
  ];
}

export const opticsTable = (lanes, name) => tableSection("Optics", [
  ["Lane", name, "name"],
  ["Optic", (lane) => lane.serial && el("bdi", lane.serial)],
  ["Rx dBm", (lane) => lane.rx_dbm?.toFixed(1), "number"],
  ["Best", (lane) => lane.best_rx_dbm?.toFixed(1), "number"],
  ["Tx dBm", (lane) => lane.tx_dbm?.toFixed(1), "number"],
  ["Pre-FEC BER", (lane) => lane.pre_fec_ber && lane.pre_fec_ber.toExponential(1), "number"],
  ["Fault", (lane) => (lane.fault ? el("bdi.bad", lane.fault) : null), "wide"],
], lanes);

"""After the last fault is undone: compares the controller, the boxes and the chips with the ledger."""

import asyncio
import re
import time
from collections.abc import Iterable
from typing import Any, cast

import msgspec

from benchmarks.soak.ledger import FABRIC_MTU, Key, Ledger, Settings, differences, read_settings
from benchmarks.soak.site import Site
from ddcos_lab.sim.snapshot import Snapshot

_PINGS = 3
_SETTLE_S = 300
"""Longer than a box waits before it undoes a change that a killed controller left undecided."""
_TRACEBACK = re.compile(r"^Traceback .*\n(?: .*\n)*.*", re.MULTILINE)


async def _unsettled(site: Site) -> list[str]:
    status, jobs = await site.get("status"), await site.get("jobs")
    found = [f"job '{job['summary']}' has not ended" for job in jobs if job["state"] in ("queued", "running")]
    found += [f"allocation {each['id']} has not ended" for each in await site.get("allocations")]
    found += [f"{box} lags" for box in status["rollout"]["lagging"]]
    if status["rollout"]["pending"]:
        found.append(f"a revision is pending: {status['rollout']['pending']}")
    for kind in ("boxes", "links", "ports"):
        if status[f"{kind}_up"] != status[f"{kind}_total"]:
            found.append(f"{status[f'{kind}_up']} of {status[f'{kind}_total']} {kind} are up")
    return found + [f"{alarm['resource']}: {alarm['text']}" for alarm in status["alarms"]]


async def _settle(site: Site) -> list[str]:
    """The controller learns of the last repairs only after the chips, and may then write to them again."""
    await site.ddcos("lab", "wait")
    deadline = time.monotonic() + _SETTLE_S
    while (found := await _unsettled(site)) and time.monotonic() < deadline:
        await asyncio.sleep(1)
    await site.ddcos("lab", "wait")
    return found


async def _history(site: Site) -> dict[int, Settings]:
    entries = await site.get("history", limit=100_000)
    applied = [entry["revision"] for entry in entries if entry["state"] in ("current", "superseded")]
    return {revision: read_settings(await site.get(f"history/{revision}")) for revision in applied}


def _by_port(settings: Settings, ends: Iterable[str]) -> Settings:
    """As boxes hold them: every port has an MTU, and names its own tenant."""
    spread: dict[Key, object] = {("mtu", end): settings[FABRIC_MTU] for end in ends}
    for (setting, subject), value in settings.items():
        if setting == "tenant":
            spread |= {("tenant", end): subject for end in cast(tuple[str, ...], value)}
        elif subject:
            spread[setting, subject] = value
    return spread


def _configured(box: str, config: Any) -> Settings:
    found: dict[Key, object] = {}
    for port in config["ietf-interfaces:interfaces"]["interface"]:
        end = f"{box}:{port['name']}"
        found["mtu", end] = port.get("ietf-ip:ipv4", {}).get("mtu")
        found["description", end] = port.get("description")
        found["tenant", end] = port.get("ddcos-tenant:tenant")
    protocols = config.get("ietf-routing:routing", {}).get("control-plane-protocols", {})
    for protocol in protocols.get("control-plane-protocol", []):
        for route in protocol["static-routes"]["ietf-ipv4-unicast-routing:ipv4"]["route"]:
            found["route", route["destination-prefix"]] = f"{box}:{route['next-hop']['outgoing-interface']}"
    return {key: value for key, value in found.items() if value is not None}


async def _on_boxes(site: Site, ledger: Ledger, expected: Settings) -> list[str]:
    found: dict[Key, object] = {}
    problems = []
    for box in site.ncps:
        async with site.gnmi(box) as client:
            held = _configured(box, await client.get(data_type="config"))
        problems += [f"{' '.join(key)} is on {box} and another box" for key in held.keys() & found.keys()]
        found |= held
    for end in ledger.descriptions:
        ledger.saw_description(end, cast(str | None, found.pop(("description", end), None)))
    return [*problems, *differences(expected, found)]


async def _in_chips(site: Site, ledger: Ledger, expected: Settings) -> list[str]:
    ports = msgspec.json.decode((await site.control("snapshot"))["snapshot"], type=Snapshot).ports
    found: dict[Key, object] = {("mtu", port.endpoint): port.mtu for port in ports}
    found |= {("tenant", port.endpoint): port.vrf for port in ports if port.vrf}
    wanted = {key: value for key, value in expected.items() if key[0] in ("mtu", "tenant")}
    routes = site.fabric.host_port_count + sum(setting == "route" for setting, _ in expected)
    # What the borders announce, and the route that discards for the prefix that the fabric announces.
    routes += len(set().union(*ledger.announced.values())) + 1
    for box, tables in (await site.ddcos("lab", "tables", *site.ncps)).items():
        found["routes", box], wanted["routes", box] = tables["routes"], routes
    return list(differences(wanted, found))


async def _undelivered(site: Site) -> list[str]:
    traffic, found = await site.ddcos("lab", "traffic"), []
    if not traffic.get("carried_gbps") or traffic["stranded_flows"]:
        found.append(f"the traffic is not all carried: {traffic}")
    for source, destination in zip(site.ncps, [*site.ncps[1:], site.ncps[0]], strict=True):
        if (answered := await site.ping(f"{source}:eth34", f"{destination}:eth34", _PINGS)) != _PINGS:
            found.append(f"{answered} of {_PINGS} pings from {source} to {destination} were answered")
    return found


def _findings(report: Any) -> list[str]:
    return [] if report["ok"] else [str(each) for each in report["findings"] or [report]]


async def problems(site: Site, ledger: Ledger) -> dict[str, list[str]]:
    """What each check found wrong."""
    unsettled = await _settle(site)
    settings, in_history = ledger.replay(await _history(site))
    in_history += differences(settings, read_settings(await site.get("intent")))
    expected = _by_port(settings, (str(port.endpoint) for port in site.fabric.all_host_ports()))
    verified, drift = await site.get("verify"), await site.get("drift")
    return {
        "faults and rollouts left over": unsettled,
        "errors in the controller's history": in_history,
        "wrong settings on boxes": await _on_boxes(site, ledger, expected),
        "wrong settings in chips": await _in_chips(site, ledger, expected),
        "direct edits lost": ledger.lost_edits,
        "breaches of a job's isolation": ledger.breaches,
        "findings of verify": _findings(verified),
        "findings of drift": _findings(drift),
        "traffic not delivered at the end": await _undelivered(site),
        "requests that failed with no fault": site.surprises,
        "tracebacks in the log": _TRACEBACK.findall((site.lab.folder / "lab.log").read_text()),
    }

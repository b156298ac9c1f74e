"""`port set` on one box."""

import re
from collections.abc import Sequence
from typing import Any

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import quoted, ranges, suggest
from ddcos.cli.terminal import print_json, print_warnings, say
from ddcos.direct.drain import drain_box
from ddcos.direct.names import INTERFACES, OwnNames
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.extension import CommitOptions
from ddcos.models import FABRIC_PORT_TYPE

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_OF_HOST_PORTS = {
    "mtu": ("[0-9]{1,5}", "4200"),
    "speed": ("[0-9]{1,4}g", "100g"),
    "cable-length-m": (r"[0-9]{1,6}(\.[0-9]{1,3})?", "2.5"),
}
"""Each with its form and an example. The intent always sets these, and the box judges their values."""
KEYS = ("enabled", "description", *_OF_HOST_PORTS)


async def set_ports(
    client: GnmiClient, names: OwnNames, selector: str, settings: Sequence[str], force: bool, dry_run: bool
) -> dict[str, Any]:
    values = dict(map(_setting, settings))
    ends = names.select([selector])
    if names.box in ends:
        raise BadInput(f"name ports of {names.hostname}, such as eth3 or 'eth[1-8]'")
    update, delete, changed = [], [], []
    for end in ends:
        port = end.partition(":")[2]
        entry = names.interfaces.get(port, {"type": FABRIC_PORT_TYPE})
        path = f"{INTERFACES}/interface[name={port}]"
        for key, value in values.items():
            for leaf, old in _leaves(entry, port, key):
                if value != old:
                    changed.append(end)
                    delete += [f"{path}/{leaf}"] if value is None else []
                    update += (
                        [] if value is None else [(f"{path}/type", entry["type"]), (f"{path}/{leaf}", value)]
                    )
    objections = await _objections(client, names, ends) if values.get("enabled") is False else []
    if objections and not (force or dry_run):
        raise Refused(f"nothing was shut: {' and '.join(objections)}; add --force to do it anyway")
    if changed:
        await client.set(delete=delete, update=update, commit=CommitOptions(validate_only=dry_run))
    managed = [key for key in values if key in _OF_HOST_PORTS and changed]
    return {
        "state": "unchanged" if not changed else "dry-run" if dry_run else "applied",
        "ports": list(dict.fromkeys(changed)),
        "settings": values,
        "objections": objections,
        "warnings": [f"the intent manages {key}, so this is drift until it says the same" for key in managed],
    }


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise BadInput(f"{quoted(text)} is not KEY=VALUE; write, for example, enabled=false")
    if key not in KEYS:
        raise BadInput(f"a box's console cannot set {quoted(key)}; {suggest(key, KEYS)}")
    if not value or key == "description":
        if not value.isprintable():
            raise BadInput("a description is one line of printable text")
        return key, value or None
    value = value.lower()
    if key == "enabled":
        if value not in _TRUTH:
            raise BadInput(f"enabled is true or false, not {quoted(value)}")
        return key, _TRUTH[value]
    form, example = _OF_HOST_PORTS[key]
    if not re.fullmatch(form, value):
        raise BadInput(f"{quoted(value)} is no {key}; write, for example, {key}={example}")
    return key, int(value) if key == "mtu" else value


def _leaves(entry: dict[str, Any], port: str, key: str) -> list[tuple[str, Any]]:
    """Below the interface, each with its present value."""
    if key not in _OF_HOST_PORTS:
        return [(key, entry.get(key))]
    if entry["type"] == FABRIC_PORT_TYPE:
        raise BadInput(f"{port} is a fabric port, which has only enabled and description")
    if key != "mtu":
        return [(f"ddcos-port:host-port/{key}", entry.get("host-port", {}).get(key))]
    families = [family for family in ("ipv4", "ipv6") if family in entry] or ["ipv4"]
    return [(f"ietf-ip:{family}/mtu", entry.get(family, {}).get("mtu")) for family in families]


async def _objections(client: GnmiClient, names: OwnNames, ends: Sequence[str]) -> list[str]:
    """Shutting links must keep the floor, as draining them must."""
    links = ((end, names.state.links.get(end.partition(":")[2])) for end in names.with_links(ends))
    cabled = [end for end, link in links if link and link.expected_box]
    return (await drain_box(client, cabled, True, False, True))["objections"] if cabled else []


def print_port_change(result: dict[str, Any], as_json: bool) -> None:
    print_warnings(result["warnings"])
    if as_json:
        return print_json(result)
    if result["state"] == "unchanged":
        return say("Nothing to do: that is already so.")
    words = {None: "", True: "true", False: "false"}
    settings = " ".join(f"{key}={words.get(value, value)}" for key, value in result["settings"].items())
    verb = "This would set" if result["state"] == "dry-run" else "Set"
    say(f"{verb} {settings} on {ranges(result['ports'])}.")
    for objection in result["objections"] if result["state"] == "dry-run" else ():
        say(f"This needs --force: {objection}.")

"""A box's `/ietf-system:system`: its own names, and the intent's `system`."""

from collections.abc import Sequence
from typing import Any

from ddcos.fabric.intent.system import SyslogIntent
from ddcos.fabric.plan.box_plan import BoxPlan
from ddcos_controller.intent.compile.logins import logins
from ddcos_controller.intent.secrets import Secrets

SYSTEM = "ietf-system:system"


def system(plan: BoxPlan, secrets: Secrets) -> dict[str, Any]:
    """Only what the intent sets: the rest is the operator's, and an older release may not know it."""
    members = {
        "hostname": plan.hostname,
        "location": plan.location,
        "ddcos-system:neighbour": [{"box": peer, "hostname": name} for peer, name in plan.neighbors],
        "ntp": _ntp(plan.system.ntp),
        "dns-resolver": _resolver(plan.system.dns),
        **logins(plan.system, secrets),
        "ddcos-log:syslog": _syslog(plan.system.syslog),
    }
    return {name: value for name, value in members.items() if value}


def _ntp(hosts: Sequence[str]) -> dict[str, Any]:
    servers = [{"name": host, "udp": {"address": host}, "iburst": True} for host in hosts]
    return {"server": servers} if servers else {}


def _resolver(addresses: Sequence[str]) -> dict[str, Any]:
    """Named by place, so that a new order changes leaves and moves no entry."""
    servers = [
        {"name": f"intent-{place}", "udp-and-tcp": {"address": address}}
        for place, address in enumerate(addresses, 1)
    ]
    return {"server": servers} if servers else {}


def _syslog(wanted: Sequence[SyslogIntent]) -> dict[str, Any]:
    servers = [
        dict(zip(("host", "port", "transport"), each.address, strict=True))
        | ({"ca": each.ca} if each.ca else {})
        for each in wanted
    ]
    return {"server": servers} if servers else {}

"""A server's set-up as a netplan file, with the files for what netplan has no words for."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import yaml

from ddcos.fabric.qos.classes import QosSpec
from ddcos.hostconfig import shell
from ddcos.hostconfig.server import ROUTED_RULE_PRIORITY, SOURCE_RULE_PRIORITY, Family, NicConfig

NETPLAN_FILE = "/etc/netplan/60-ddcos.yaml"
INSTALL_MARK = "#: "

_SYSCTL_FILE = "/etc/sysctl.d/60-ddcos.conf"


def files(qos: QosSpec, nics: Sequence[NicConfig]) -> dict[str, str]:
    """By path. The netplan file carries the others, in comments that make a script which installs them."""
    others = {
        _SYSCTL_FILE: [
            f"{shell.sysctl_key(key)} = {value}" for nic in nics for key, value in nic.sysctls.items()
        ]
    }
    for nic in nics:
        others[f"/etc/systemd/network/10-netplan-{nic.interface}.network.d/ddcos.conf"] = list(_gateways(nic))
        script = f"/etc/ddcos/roce-{nic.interface}.sh"
        others[script] = list(shell.roce_commands(qos, [nic]))
        others[f"/etc/systemd/system/{_unit_name(nic)}"] = _unit(nic, script)
    document = {"network": {"version": 2, "ethernets": {nic.interface: _ethernet(nic) for nic in nics}}}
    lines = [
        f"# Save this as {NETPLAN_FILE}, and run as root:",
        f"#   sed -n 's/^{INSTALL_MARK}//p' {NETPLAN_FILE} | sh",
        "# That runs the lines at the end. They add what netplan cannot say (the gateways' MACs, ARP,",
        "# PFC and ToS), and then apply it all.",
        *(line for nic in nics for line in shell.describe(nic)),
        yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=120),
        *shell.job_comments(qos, nics),
        "",
        *(INSTALL_MARK + line for line in _installer(nics, others)),
    ]
    return {path: "\n".join(each) + "\n" for path, each in {NETPLAN_FILE: lines, **others}.items()}


def _ethernet(nic: NicConfig) -> dict[str, Any]:
    return {
        # The gateways' MACs are in networkd's files, which another renderer would not read.
        "renderer": "networkd",
        "mtu": nic.port.mtu,
        # The NCP asks for its host as the link comes up, so the address must be there before.
        "ignore-carrier": True,
        # One dead NIC must not hold up the boot.
        "optional": True,
        "accept-ra": False,
        "addresses": [family.addresses.host_interface for family in nic.families],
        "routes": [route for family in nic.families for route in _routes(nic, family)],
        "routing-policy": [rule for family in nic.families for rule in _rules(nic, family)],
    }


def _routes(nic: NicConfig, family: Family) -> Iterator[dict[str, Any]]:
    host, gateway = family.addresses.host, family.addresses.ncp
    if family.shared_subnet:
        yield {"to": family.shared_subnet, "scope": "link", "table": nic.table}
    yield {"to": family.everywhere, "via": gateway, "table": nic.table}
    yield {
        "to": family.everywhere,
        "type": "unreachable",
        "metric": shell.LAST_RESORT_METRIC,
        "table": nic.table,
    }
    for prefix in family.behind:
        yield {"to": prefix, "type": "throw", "table": nic.table}
    for prefix, metric in family.routes.items():
        yield {"to": prefix, "via": gateway, "from": host, "metric": metric}


def _rules(nic: NicConfig, family: Family) -> Iterator[dict[str, Any]]:
    yield {"from": family.addresses.host, "table": nic.table, "priority": SOURCE_RULE_PRIORITY}
    for source in family.sources:
        yield {"from": source, "table": nic.table, "priority": ROUTED_RULE_PRIORITY}


def _gateways(nic: NicConfig) -> Iterator[str]:
    for family in nic.families:
        yield from ("[Neighbor]", f"Address={family.addresses.ncp}", f"LinkLayerAddress={nic.gateway_mac}")


def _unit_name(nic: NicConfig) -> str:
    return f"ddcos-roce-{nic.interface}.service"


def _unit(nic: NicConfig, script: str) -> list[str]:
    """It runs whenever the NIC appears, since a driver that is loaded again has forgotten everything."""
    device = "sys-subsystem-net-devices-{}.device".format(nic.interface.replace("-", r"\x2d"))
    return [
        "[Unit]",
        f"Description=PFC, ECN and ToS on {nic.interface}",
        f"BindsTo={device}",
        f"After={device} openibd.service",
        "[Service]",
        "Type=oneshot",
        "RemainAfterExit=yes",
        f"ExecStart=/bin/sh {script}",
        "[Install]",
        f"WantedBy={device}",
    ]


def _installer(nics: Sequence[NicConfig], others: dict[str, list[str]]) -> Iterator[str]:
    yield "set -e"
    for path, lines in others.items():
        yield from (f"mkdir -p {PurePosixPath(path).parent}", f"cat > {path} <<'END'", *lines, "END")
    units = " ".join(map(_unit_name, nics))
    yield f"chmod 600 {NETPLAN_FILE}"
    yield f"sysctl -q -p {_SYSCTL_FILE}"
    yield "netplan apply"
    yield f"systemctl enable {units}"
    yield f"systemctl restart {units}"

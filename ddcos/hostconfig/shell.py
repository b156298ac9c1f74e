"""A server's set-up as shell commands. They can be run again, under traffic or after a change."""

from collections.abc import Iterator, Sequence

from ddcos.cli.terminal import printable
from ddcos.fabric.qos.classes import QosSpec
from ddcos.fabric.qos.nic import host_settings
from ddcos.hostconfig.server import ROUTED_RULE_PRIORITY, SOURCE_RULE_PRIORITY, Family, NicConfig

LAST_RESORT_METRIC = 2_000_000_000
"""Of the route that refuses a NIC's packets while it is down, which would otherwise leave by another NIC."""

_PROTOCOL = 221
"""Marks the routes that these commands made. It is unassigned in the kernel's rtnetlink.h."""


def script(qos: QosSpec, nics: Sequence[NicConfig]) -> str:
    lines = ["# Run as root. It lasts until the next boot, and can be run again at any time.", "set -e"]
    lines += [f"ip link show dev {nic.interface} >/dev/null" for nic in nics]
    for nic in nics:
        lines += ["", *describe(nic), *sysctl_commands(nic), *network_commands(nic)]
    return "\n".join([*lines, "", *roce_commands(qos, nics), "", *job_comments(qos, nics)])


def describe(nic: NicConfig) -> Iterator[str]:
    port = nic.port
    host = f" ({printable(port.host)})" if port.host else ""
    yield f"# {nic.interface} on {port.endpoint}{host}: {port.speed_gbps}G, MTU {port.mtu}"
    for family in nic.families:
        yield f"# Address {family.addresses.host_interface}, gateway {family.addresses.ncp}"


def job_comments(qos: QosSpec, nics: Sequence[NicConfig]) -> list[str]:
    return host_settings(qos, nics[0].port.wire).comments()


def roce_commands(qos: QosSpec, nics: Sequence[NicConfig]) -> Iterator[str]:
    """One that fails, as on a driver with no such setting, keeps no other from being made."""
    yield "failed="
    for nic in nics:
        yield f"if [ -e /sys/class/net/{nic.interface}/device ]; then"
        yield from (
            f"  {each} || failed=yes" for each in host_settings(qos, nic.port.wire, nic.interface).commands
        )
        yield "else"
        yield f'  echo "{nic.interface} is not a hardware NIC, so PFC, ECN and ToS were not set" >&2'
        yield "fi"
    yield '[ -z "$failed" ] || { echo "some PFC, ECN or ToS settings failed; see above" >&2; false; }'


def sysctl_commands(nic: NicConfig) -> list[str]:
    return [f"sysctl -q -w {sysctl_key(path)}={value}" for path, value in nic.sysctls.items()]


def sysctl_key(path: str) -> str:
    """A dot in an interface's name is written as a slash."""
    return path.translate(str.maketrans("/.", "./"))


def network_commands(nic: NicConfig) -> Iterator[str]:
    """They need only `ip`."""
    yield f"ip link set dev {nic.interface} mtu {nic.port.mtu}"
    yield f"ip link set dev {nic.interface} up"
    families = {family.version: family for family in nic.families}
    for version in (4, 6):
        yield _remove_old_address(nic.interface, version, families.get(version))
    for family in nic.families:
        address, at_once = family.addresses.host_interface, " nodad" * (family.version == 6)
        yield f"ip -{family.version} address replace {address} dev {nic.interface}{at_once}"
    for family in nic.families:
        yield from _family_commands(nic, family)


def _remove_old_address(interface: str, version: int, family: Family | None) -> str:
    """An earlier run's address is the source of its default route. Any other is the owner's, and stays."""
    ip, kept = f"ip -{version}", family.addresses.host if family else "none"
    return (
        f"{ip} route show default dev {interface} proto {_PROTOCOL} | while read -r route; do "
        f'old=${{route#* src }}; old=${{old%% *}}; [ "$old" = {kept} ] || '
        f"{{ {ip} route flush dev {interface} proto {_PROTOCOL}; "
        f'{ip} address flush dev {interface} to "$old"; }}; '
        "done"
    )


def _family_commands(nic: NicConfig, family: Family) -> Iterator[str]:
    ip, dev, table = f"ip -{family.version}", f"dev {nic.interface}", f"table {nic.table}"
    host, gateway = family.addresses.host, family.addresses.ncp
    # One request tells the NCP who is here. The entry is then fixed, since only the agent would answer more.
    fixed = f"{ip} neigh show {gateway} {dev} nud permanent"
    yield f'[ -n "$({fixed})" ] || {ip} neigh replace {gateway} {dev} nud none use'
    yield f"{ip} neigh replace {gateway} lladdr {nic.gateway_mac} {dev} nud permanent"
    if family.shared_subnet:
        yield f"{ip} route replace {family.shared_subnet} {dev} {table}"
    yield f"{ip} route replace default via {gateway} {dev} {table}"
    yield f"{ip} route replace unreachable default metric {LAST_RESORT_METRIC} {table}"
    yield f"{ip} route flush type throw {table}"
    for prefix in family.behind:
        yield f"{ip} route replace throw {prefix} {table}"
    rule = f"from {host} {table} priority {SOURCE_RULE_PRIORITY}"
    yield f'[ -n "$({ip} rule show {rule})" ] || {ip} rule add {rule}'
    routed = f"{table} priority {ROUTED_RULE_PRIORITY}"
    yield f"{ip} rule show {routed} | while read -r _; do {ip} rule del {routed}; done"
    for source in family.sources:
        yield f"{ip} rule add from {source} {routed}"
    yield f"{ip} route flush {dev} proto {_PROTOCOL}"
    for prefix, metric in family.routes.items():
        yield f"{ip} route replace {prefix} via {gateway} {dev} src {host} metric {metric} proto {_PROTOCOL}"

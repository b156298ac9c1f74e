"""Checks that the pools hold every port, and that no two ports of a routing table share an address."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import pairwise

from ddcos.documents.problems import KeyPath, Malformed, Unbuildable
from ddcos.fabric.intent.values import NO_ADDRESS
from ddcos.fabric.plan.places import Lane
from ddcos.fabric.plan.ports import PortTable
from ddcos.fabric.plan.topology import Topology
from ddcos.platform.ids import INBAND_NETWORK
from ddcos.sdk.tables import DEFAULT_VRF

Network = IPv4Network | IPv6Network

_RESERVED = {
    INBAND_NETWORK: "the in-band ports' network",
    **{
        ip_network(text): "loopback and unspecified addresses"
        for text in ("0.0.0.0/8", "127.0.0.0/8", "::/96")
    },
    **{ip_network(text): "link-local addresses" for text in ("169.254.0.0/16", "fe80::/10")},
    **{ip_network(text): "multicast addresses" for text in ("224.0.0.0/4", "ff00::/8")},
}


def check_addresses(ports: PortTable, topology: Topology) -> None:
    if not ports.pools:
        raise Malformed(
            "host ports need addresses; add 'ipv4-pool: 10.64.0.0/14' or an ipv6-pool", ("hosts",)
        )
    last = [Lane(topology.ncps[-1].name, topology.ids.host_cages, 1)]
    last += [Lane(box, cage, mode.channels) for (box, cage), mode in ports.modes.items()]
    last += filter(None, [ports.last_default_lane()])
    needed = 2 * (1 + max(map(ports.pool_index, last)))
    for family, pool in ports.pools.items():
        path = ("hosts", f"{family}-pool")
        _check_unreserved(pool, path)
        if needed > pool.num_addresses:
            fitting = pool.supernet(new_prefix=pool.max_prefixlen - (needed - 1).bit_length())
            gaps = " (with those kept for empty slots and breakouts)" if needed > 2 * ports.count else ""
            reason = f"{ports.count:,} host ports need {needed:,} addresses{gaps}"
            reason += f", but the pool {pool} has {pool.num_addresses:,}"
            raise Unbuildable(
                f"{reason}; the smallest that fits is a /{fitting.prefixlen}, such as {fitting}", path
            )
    for family in ("ipv4", "ipv6"):
        _check_overrides(ports, topology, family)


def _check_unreserved(network: Network, path: KeyPath) -> None:
    for reserved, use in _RESERVED.items():
        if reserved.version == network.version and network.overlaps(reserved):
            example = "10.64.0.0/14" if network.version == 4 else "fd00:64::/48"
            raise Unbuildable(
                f"{network} overlaps {use}, {reserved}; use other addresses, as in {example}", path
            )


def _check_overrides(ports: PortTable, topology: Topology, family: str) -> None:
    pools = {position: pool for position, entry in enumerate(ports.entries) if (pool := entry.pool(family))}
    for position, pool in pools.items():
        _check_unreserved(ip_network(pool), ("ports", position, f"{family}-pool"))
    spans: list[tuple[str, int, int, Lane]] = []
    for lane, settings in ports.settings.items():
        if settings.get(family, NO_ADDRESS) != NO_ADDRESS:
            network = ip_network(settings[family], strict=False)
            if (position := ports.origins[lane, family]) not in pools:
                _check_unreserved(network, ("ports", position, family))
            spans.append((ports.tenants.get(lane, DEFAULT_VRF), int(network[0]), int(network[-1]), lane))
    if spans and family in ports.pools:
        base = int(ports.pools[family].network_address)
        for lane in (lane for box in topology.ncps for lane in ports.box_lanes(box.name)):
            if (lane, family) not in ports.origins:
                first = base + 2 * ports.pool_index(lane)
                spans.append((ports.tenants.get(lane, DEFAULT_VRF), first, first + 1, lane))
    spans.sort()
    for (table, _, end, one), (next_table, start, _, other) in pairwise(spans):
        if table == next_table and start <= end:
            taker, holder = (other, one) if (other, family) in ports.origins else (one, other)
            reason = f"{ports.settings[taker][family]} on {ports.label(taker)} overlaps the subnet of"
            key, fix = family, f"to move it, give that port another address or '{family}: {NO_ADDRESS}'"
            if (position := ports.origins[taker, family]) in pools:
                key, fix = f"{family}-pool", "give the entry another pool"
            raise Unbuildable(f"{reason} {ports.label(holder)}; {fix}", ("ports", position, key))

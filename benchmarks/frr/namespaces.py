"""A network namespace for each box of a leaf-spine: its cables, and its kernel's routes."""

import contextlib
import ctypes
import json
import os
import select
import socket
import subprocess
from collections.abc import Iterable
from pathlib import Path

from benchmarks.frr.leaf_spine import LeafSpine, Routes
from benchmarks.needs import program

_NAMED = Path("/run/netns")
# From the kernel's rtnetlink.h and netlink.h.
_ROUTE_AND_NEXT_HOP_GROUPS = 1 << 6 | 1 << 31
_SOL_NETLINK, _NETLINK_NO_ENOBUFS = 270, 5


def _ip(box: str | None, lines: Iterable[str]) -> str:
    command = [program("ip", "iproute2"), *(("-netns", box) if box else ()), "-json", "-batch", "-"]
    return subprocess.run(
        command, input="\n".join(lines), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _listen_to_routes(box: str) -> socket.socket:
    with open("/proc/thread-self/ns/net") as home, (_NAMED / box).open() as there:
        _enter(there.fileno())
        try:
            listener = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        finally:
            _enter(home.fileno())
    listener.setsockopt(_SOL_NETLINK, _NETLINK_NO_ENOBUFS, 1)
    listener.bind((0, _ROUTE_AND_NEXT_HOP_GROUPS))
    listener.setblocking(False)
    return listener


class Namespaces:
    """They last as long as the mount namespace that they are made in."""

    def __init__(self, plan: LeafSpine) -> None:
        _ip(None, (f"netns add {box}" for box in plan.boxes))
        veth = "link add {0.port} netns {0.box} type veth peer name {1.port} netns {1.box}"
        _ip(None, (veth.format(*cable) for cable in plan.cables))
        for box in plan.boxes:
            lines = ["link set lo up"]
            for end, address in plan.addresses.items():
                if end.box == box:
                    lines += [f"address add {address}/31 dev {end.port}", f"link set {end.port} up"]
            _ip(box, lines)
        self._listeners = [_listen_to_routes(box) for box in plan.boxes]

    def inside(self, box: str) -> list[str]:
        """The start of a command that becomes the rest of it, in the box."""
        return [program("nsenter", "util-linux"), f"--net={_NAMED / box}"]

    def shut(self, box: str, ports: Iterable[str]) -> None:
        _ip(box, (f"link set {port} down" for port in ports))

    def changed(self, within_s: float) -> bool:
        """Waits for any kernel to report a change to a route or a next hop."""
        ready, _, _ = select.select(self._listeners, [], [], within_s)
        for listener in ready:
            with contextlib.suppress(BlockingIOError):
                while True:
                    listener.recv(1)
        return bool(ready)

    def routes(self, box: str) -> Routes:
        """From the kernel, since zebra can show a next hop as installed that is not."""
        return {
            route["dst"]: frozenset(hop.get("gateway", "") for hop in route.get("nexthops", [route]))
            for route in json.loads(_ip(box, ["route show proto bgp"]))
        }

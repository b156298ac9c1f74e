"""Packet sockets on the netdevs that SAI host interfaces make. syncd itself carries no packets."""

import asyncio
import fcntl
import logging
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

Opener = Callable[[str, int], socket.socket]
"""From a netdev's name and MTU to a socket that carries its frames. Raises OSError."""

_ETH_P_ALL = 3
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _SIOCSIFMTU = 0x8913, 0x8914, 0x8922
_IFF_UP, _IFF_NOARP = 0x1, 0x80
_SOL_PACKET, _PACKET_IGNORE_OUTGOING = 263, 23
_LARGEST_FRAME = 65536
_FRAMES_A_TURN = 64


def open_netdev(name: str, mtu: int) -> socket.socket:
    """The netdev gets no address: the agent answers hosts itself, and the kernel must not."""
    for setting in (f"ipv6/conf/{name}/disable_ipv6", f"ipv4/conf/{name}/rp_filter"):
        with suppress(OSError):
            Path("/proc/sys/net", setting).write_text("1")
    # Protocol 0 hears nothing until the socket is bound to its one netdev.
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    try:
        label = name.encode()
        [flags] = struct.unpack_from("H", fcntl.ioctl(raw, _SIOCGIFFLAGS, struct.pack("16s24x", label)), 16)
        fcntl.ioctl(raw, _SIOCSIFMTU, struct.pack("16si20x", label, mtu))
        fcntl.ioctl(raw, _SIOCSIFFLAGS, struct.pack("16sH22x", label, flags | _IFF_UP | _IFF_NOARP))
        raw.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
        raw.bind((name, _ETH_P_ALL))
    except OSError:
        raw.close()
        raise
    return raw


class Netdevs:
    def __init__(self, opener: Opener, receive: Callable[[str, bytes], None]) -> None:
        self._opener = opener
        self._receive = receive
        self._open: dict[str, tuple[socket.socket, tuple[str, int]]] = {}
        self.errors: dict[str, str] = {}
        """Why each port has no socket."""

    def follow(self, wanted: Mapping[str, tuple[str, int]]) -> None:
        """Takes each port's netdev and MTU. Call it again to retry those that could not be opened."""
        for port in [port for port, (_, netdev) in self._open.items() if wanted.get(port) != netdev]:
            self._close(port)
        self.errors = {}
        for port in wanted.keys() - self._open.keys():
            try:
                opened = self._opener(*wanted[port])
            except OSError as error:
                self.errors[port] = f"cannot open the netdev {wanted[port][0]}: {error.strerror}"
                continue
            opened.setblocking(False)
            self._open[port] = opened, wanted[port]
            asyncio.get_running_loop().add_reader(opened, self._read, port)

    def _close(self, port: str) -> None:
        opened, _ = self._open.pop(port)
        asyncio.get_running_loop().remove_reader(opened)
        opened.close()

    def _read(self, port: str) -> None:
        for _ in range(_FRAMES_A_TURN):
            try:
                frame = self._open[port][0].recv(_LARGEST_FRAME)
            except BlockingIOError:
                return
            except OSError as error:
                log.warning("lost the netdev of %s: %s", port, error.strerror)
                frame = b""
            if not frame:
                self._close(port)
                return
            self._receive(port, frame)

    def send(self, port: str, frame: bytes) -> bool:
        try:
            self._open[port][0].send(frame)
        except (KeyError, OSError):
            return False
        return True

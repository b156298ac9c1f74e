"""Keeps one BIRD and its network namespace, so that both outlast a restart of the agent.

It is started in a new namespace and in the daemon's folder, and imports only the standard library. The
namespace has one veth pair: BIRD's end has the NCP's addresses, and the agent gets a packet socket on the
other. Nothing else leads out. The keeper ends when BIRD does, and kills BIRD if no agent comes back in time.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

KEEPER_SOCKET, CONTROL_SOCKET, CONFIG_FILE, LOG_FILE = "keeper.sock", "bird.ctl", "bird.conf", "bird.log"
MAC = "02:00:00:00:00:01"

_FIRST_AGENT_S = 30.0
_RECEIVE_BUFFER_BYTES = 4 << 20
# From the kernel's if_ether.h, sockios.h, ethtool.h and if_packet.h.
_EVERY_PROTOCOL = 3
_SIOCETHTOOL, _ETHTOOL_STXCSUM = 0x8946, 0x17
_SOL_PACKET, _PACKET_IGNORE_OUTGOING = 263, 23
_SYS_PIDFD_OPEN = 434  # asm-generic/unistd.h


def pidfd_open(pid: int) -> int:
    """A descriptor that is readable once the process ends. conda-forge's Python has no `os.pidfd_open`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _ip(*lines: str, check: bool = True) -> None:
    done = subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"'ip' cannot set up BIRD's namespace: {' '.join(done.stderr.split())}")


def _make_link() -> socket.socket:
    """Neither end speaks ARP or neighbour discovery: the agent does that on the real ports."""
    _ip(f"link add agent mtu 65535 arp off type veth peer name ports address {MAC}")
    # A link-local address would be announced as a next hop. A kernel without IPv6 has none to stop.
    _ip("link set agent addrgenmode none", "link set ports addrgenmode none", check=False)
    _ip("link set lo up", "link set agent up", "link set ports arp off up")
    with contextlib.suppress(OSError):  # RFC 5881 §4; a container may have /proc/sys read-only
        Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("49152 65535")
    frames = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    # With offload, segments would leave without a checksum, and up to 64 KiB long.
    off = ctypes.create_string_buffer(struct.pack("II", _ETHTOOL_STXCSUM, 0))
    fcntl.ioctl(frames, _SIOCETHTOOL, struct.pack("16sP16x", b"ports", ctypes.addressof(off)))
    frames.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
    frames.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
    frames.bind(("agent", _EVERY_PROTOCOL))
    return frames


def _start_bird(options: list[str]) -> "subprocess.Popen[bytes]":
    """Returns once it takes commands."""
    Path(CONTROL_SOCKET).unlink(missing_ok=True)
    command = ["setpriv", "--pdeathsig", "KILL", "bird", "-f", "-c", CONFIG_FILE, "-s", CONTROL_SOCKET]
    bird = subprocess.Popen([*command, *options])
    while bird.poll() is None:
        with socket.socket(socket.AF_UNIX) as control, contextlib.suppress(ConnectionError):
            if control.connect_ex(CONTROL_SOCKET) == 0 and control.recv(1):
                return bird
        time.sleep(0.005)
    sys.exit(f"BIRD ended with status {bird.returncode} as it started")


class _Keeper:
    def __init__(self, bird: "subprocess.Popen[bytes]", frames: socket.socket) -> None:
        self._bird = bird
        self._frames = frames
        self._addresses: set[str] = set()
        self._grace_s = _FIRST_AGENT_S

    def serve(self, listener: socket.socket, ends: list[int]) -> None:
        """Until one of `ends` is readable. A new agent takes the last one's place."""
        agents: list[socket.socket] = []
        while True:
            watched = [listener.fileno(), *(each.fileno() for each in agents), *ends]
            ready, _, _ = select.select(watched, [], [], None if agents else self._grace_s)
            if not ready or any(each in ready for each in ends):
                return
            if listener.fileno() in ready:
                agents = [listener.accept()[0]]
                continue
            try:
                request = json.loads(agents[0].recv(1 << 20))
                if request["do"] == "kill":
                    self._bird.kill()
                    self._bird.wait()
                    return
                sockets = self._answer(request)
                socket.send_fds(agents[0], [b"done"], [each.fileno() for each in sockets])
                del sockets
            except (ConnectionError, json.JSONDecodeError):
                agents = []

    def _answer(self, request: dict[str, Any]) -> list[socket.socket]:
        if request["do"] == "frames":
            return [self._frames]
        if request["do"] == "socket":
            return [socket.socket()]
        old, self._addresses, self._grace_s = self._addresses, set(request["addresses"]), request["grace_s"]
        _ip(
            f"link set ports mtu {request['mtu']}",
            *(f"address delete {each} dev ports" for each in old - self._addresses),
            *(f"address add {each} dev ports{' nodad' * (':' in each)}" for each in self._addresses - old),
        )
        return []


def _main(owner: int, options: list[str]) -> None:
    """Closes its standard error once BIRD runs. What it has written there by then is why it failed."""
    if os.fork():
        return
    ends = [pidfd_open(owner)] if owner else []
    frames, bird = _make_link(), None
    try:
        # BIRD must not hold the pipe open, and what it says as it fails belongs in its log.
        pipe = os.dup(2)
        os.dup2(os.open(LOG_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        try:
            bird = _start_bird(options)
        except SystemExit as failure:
            os.write(pipe, f"{failure}; see {Path(LOG_FILE).absolute()}".encode())
            return
        Path(KEEPER_SOCKET).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(KEEPER_SOCKET)
        listener.listen()
        os.close(pipe)
        _Keeper(bird, frames).serve(listener, [pidfd_open(bird.pid), *ends])
    finally:
        if bird:
            bird.kill()
            bird.wait()


if __name__ == "__main__":
    _main(int(sys.argv[1]), sys.argv[2:])

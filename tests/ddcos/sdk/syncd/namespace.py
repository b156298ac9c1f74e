"""A network namespace with TAP netdevs. Run as a program, this is the process that holds one open."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
UNSHARE = ["unshare", "--map-root-user", "--net"]


class Unavailable(Exception):
    pass


class Namespace:
    def __init__(self, holder, channel):
        self._channel = channel
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

    def make_tap(self, name):
        try:
            self._channel.send(name.encode())
            [descriptor] = socket.recv_fds(self._channel, 1, 1)[1]
        except (OSError, ValueError) as error:
            raise Unavailable from error
        return descriptor


@contextmanager
def network_namespace():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        holder = subprocess.Popen([*UNSHARE, sys.executable, "-I", __file__], stdin=theirs)
    try:
        namespace = Namespace(holder, ours)
        os.close(namespace.make_tap("probe"))
        yield namespace
    finally:
        ours.close()
        holder.wait()


def _hold():
    subprocess.run(
        ["ip", "link", "set", "lo", "up"], check=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    )
    channel = socket.socket(fileno=0)
    while name := channel.recv(16):
        tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name, _TAP_WITHOUT_HEADER))
        socket.send_fds(channel, [b"."], [tap])
        os.close(tap)


if __name__ == "__main__":
    _hold()

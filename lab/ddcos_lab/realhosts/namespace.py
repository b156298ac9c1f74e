"""A real host's namespaces: the process that makes and keeps them, and the way into them.

Only a process with one thread may change its user namespace, so this runs as a script of its own. It imports
nothing but the standard library, which lets it start in milliseconds.

Each NIC is one end of a veth pair. The other end is in a second namespace, where the host's programs
cannot see it, and the lab gets a packet socket on it. Neither namespace has any other way out.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn, TypedDict

READY = b"ready"
MAX_NICS = 253
"""The kernel passes no more sockets in one message (SCM_MAX_FD)."""

_LARGEST_MTU = 65535
_RECEIVE_BUFFER_BYTES = 4 << 20
_GRACE_S = 2.0

# From the kernel's sched.h, mount.h, if_ether.h, sockios.h, ethtool.h, if_packet.h and socket.h.
_NEW_MOUNTS, _NEW_UTS, _NEW_USER, _NEW_NET = 0x20000, 0x4000000, 0x10000000, 0x40000000
_MS_SLAVE_RECURSIVELY = 1 << 19 | 1 << 14
_MS_NO_SUID_DEV_EXEC = 2 | 4 | 8
_EVERY_PROTOCOL = 3
_SIOCETHTOOL, _ETHTOOL_STXCSUM = 0x8946, 0x17
_SOL_PACKET, _PACKET_IGNORE_OUTGOING = 263, 23
_SO_RCVBUFFORCE = 33

_NO_USER_NAMESPACES = (
    "a real host needs root or unprivileged user namespaces, and this system refuses them ({}). "
    "Run the lab as root, or allow them with sysctl: user.max_user_namespaces above 0, "
    "kernel.unprivileged_userns_clone=1 (Debian), kernel.apparmor_restrict_unprivileged_userns=0 (Ubuntu). "
    "In Docker, give --cap-add SYS_ADMIN --cap-add NET_ADMIN"
)


class NicSettings(TypedDict):
    interface: str
    mac: str
    carrier: bool
    sysctls: dict[str, int]
    """By path under /proc/sys."""
    commands: list[str]
    """Shell lines that set it up; run again whenever they change."""


class NetnsSettings(TypedDict):
    """One line of the keeper's input. Every line has the same NICs."""

    name: str
    nics: list[NicSettings]


class _Missing(Exception):
    """What this system lacks, and the fix."""


def command(*arguments: str) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, *arguments]


def _libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _shell(*lines: str) -> None:
    path = os.pathsep.join((os.environ.get("PATH", ""), "/usr/sbin", "/sbin"))
    if shutil.which("ip", path=path) is None:
        raise _Missing("a real host needs the 'ip' command; install iproute2")
    done = subprocess.run(
        ["/bin/sh", "-e"], input="\n".join(lines), env={"PATH": path}, capture_output=True, text=True
    )
    if done.returncode:
        raise _Missing(
            f"'ip' could not set up the host ({' '.join(done.stderr.split())}); "
            "it needs a kernel with veth and policy routing, and CAP_NET_ADMIN in its namespace"
        )


def _sysctl(path: str, value: int) -> None:
    """For the present network namespace. A container may have /proc/sys read-only, or no IPv6."""
    with contextlib.suppress(OSError):
        Path("/proc/sys", path).write_text(str(value))


def _unshare() -> None:
    try:
        _libc("unshare", _NEW_NET | _NEW_UTS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        try:
            _libc("unshare", _NEW_USER)
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"0 {user} 1"),
                ("gid_map", f"0 {group} 1"),
            ):
                Path("/proc/self", name).write_text(text)
            _libc("unshare", _NEW_NET | _NEW_UTS)
        except OSError as error:
            raise _Missing(_NO_USER_NAMESPACES.format(error.strerror)) from None


def _stop_checksum_offload(interface: str) -> None:
    """Otherwise frames leave with no checksum, and TCP's are up to 64 KiB long."""
    value = ctypes.create_string_buffer(struct.pack("II", _ETHTOOL_STXCSUM, 0))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(
            any_socket, _SIOCETHTOOL, struct.pack("16sP16x", interface.encode(), ctypes.addressof(value))
        )


class _Host:
    """The keeper stays in the host's own namespaces, so that programs can enter them by its process id."""

    def __init__(self, nics: Sequence[NicSettings]) -> None:
        _unshare()
        self._inside = os.open("/proc/self/ns/net", os.O_RDONLY)
        _libc("unshare", _NEW_NET)
        self._outside = os.open("/proc/self/ns/net", os.O_RDONLY)
        self._nics: dict[str, NicSettings] = {}
        self.frames = [self._add(nic["interface"], nic["mac"]) for nic in nics]
        _shell("ip link set lo up")

    def _add(self, interface: str, mac: str) -> socket.socket:
        """Both ends of the pair have the NIC's name."""
        with self._at_the_ports():
            _shell(
                # The port's end must never speak for itself.
                f"ip link add name {interface} mtu {_LARGEST_MTU} arp off type veth "
                f"peer name {interface} address {mac} netns /proc/{os.getpid()}/fd/{self._inside}"
            )
            _sysctl(f"net/ipv6/conf/{interface}/disable_ipv6", 1)
            frames = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            frames.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
            try:
                frames.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _RECEIVE_BUFFER_BYTES)
            except PermissionError:
                frames.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
            frames.bind((interface, _EVERY_PROTOCOL))
        _stop_checksum_offload(interface)
        _sysctl(f"net/ipv6/conf/{interface}/accept_dad", 0)
        return frames

    @contextlib.contextmanager
    def _at_the_ports(self) -> Iterator[None]:
        _libc("setns", self._outside, _NEW_NET)
        try:
            yield
        finally:
            _libc("setns", self._inside, _NEW_NET)

    def set(self, settings: NetnsSettings) -> None:
        if settings["name"]:
            socket.sethostname(settings["name"].encode()[:64].decode(errors="ignore"))
        for new in settings["nics"]:
            interface = new["interface"]
            old, self._nics[interface] = self._nics.get(interface), new
            if old is None or old["carrier"] != new["carrier"]:
                with self._at_the_ports():
                    _shell(f"ip link set dev {interface} {'up' if new['carrier'] else 'down'}")
            if old is None or old["commands"] != new["commands"]:
                for path, value in new["sysctls"].items():
                    _sysctl(path, value)
                # A change of state that the kernel has put off is made when it is asked about the link.
                _shell(*new["commands"], f"ip link show dev {interface}")

    def end_programs(self) -> None:
        """Asks, then forces, every process on the host to end."""
        self._signal(signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_S
        while self._signal(0) and time.monotonic() < deadline:
            time.sleep(0.02)
        while self._signal(signal.SIGKILL) and time.monotonic() < deadline + _GRACE_S:
            time.sleep(0.02)

    def _signal(self, number: int) -> int:
        inside, found = os.fstat(self._inside), 0
        for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
            with contextlib.suppress(OSError):
                if pid != os.getpid() and os.path.samestat(os.stat(f"/proc/{pid}/ns/net"), inside):
                    os.kill(pid, number)
                    found += 1
        return found


def _keep() -> None:
    """Standard input is a socket: the lab sends settings, and gets the packet sockets or a refusal."""
    with socket.socket(fileno=0) as lab, lab.makefile("rb") as lines:
        try:
            first: NetnsSettings = json.loads(lines.readline())
            host = _Host(first["nics"])
            host.set(first)
        except _Missing as missing:
            lab.sendall(str(missing).encode())
            return
        except OSError as error:
            lab.sendall(f"cannot make a host: {error}; it needs Linux 5.3 and CAP_NET_RAW".encode())
            return
        try:
            with contextlib.suppress(ConnectionError):
                socket.send_fds(lab, [READY], [each.fileno() for each in host.frames])
                for line in lines:
                    try:
                        host.set(json.loads(line))
                    except _Missing as missing:
                        print(missing, file=sys.stderr)
        finally:
            host.end_programs()


def _enter(keeper: str, words: Sequence[str]) -> NoReturn:
    """Becomes the program, so that its input, output, signals and exit status need no passing on."""
    try:
        spaces = {kind: os.open(f"/proc/{keeper}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net", "uts")}
        for kind, descriptor in spaces.items():
            if not os.path.samestat(os.fstat(descriptor), os.stat(f"/proc/self/ns/{kind}")):
                _libc("setns", descriptor, 0)
    except OSError as error:
        _fail(1, f"cannot enter the host: {error.strerror}; run this as the user who started the lab")
    # /sys/class/net shows the namespace of whoever mounted it. Containers often forbid this mount.
    with contextlib.suppress(OSError):
        _libc("unshare", _NEW_MOUNTS)
        _libc("mount", None, b"/", None, ctypes.c_ulong(_MS_SLAVE_RECURSIVELY), None)
        _libc("mount", b"sysfs", b"/sys", b"sysfs", ctypes.c_ulong(_MS_NO_SUID_DEV_EXEC), None)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(words[0], list(words))
    except OSError as error:
        _fail(126, f"cannot run {words[0]!r}: {error.strerror}")


def _fail(status: int, text: str) -> NoReturn:
    print(f"error: {text}", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    if sys.argv[1] == "keep":
        _keep()
    else:
        _enter(sys.argv[2], sys.argv[3:])

"""The agent's hold on one running BIRD: its keeper, its namespace's sockets, and its control socket."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from ddcos.base.errors import Refused
from ddcos_agent.speaker import keeper

ANSWER_S = 30.0
"""A BIRD that takes longer has hung."""


class BirdFailed(OSError):
    pass


def _environment() -> dict[str, str]:
    return {"PATH": os.pathsep.join((os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"))}


async def _run_apart(*command: str, folder: Path | None = None) -> str:
    """Runs a command in a new network namespace, and gives its standard error."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    process = await asyncio.create_subprocess_exec(
        *unshare,
        *command,
        stdin=DEVNULL,
        stdout=DEVNULL,
        stderr=PIPE,
        cwd=folder,
        env=_environment(),
        start_new_session=True,
    )
    _, said = await process.communicate()
    return said.decode(errors="replace").strip().rpartition("\n")[2]


async def require_bird() -> None:
    for program, package in (("bird", "bird2"), ("ip", "iproute2"), ("unshare", "util-linux")):
        if not shutil.which(program, path=_environment()["PATH"]):
            raise Refused(f"BGP needs '{program}', which this box lacks; install the package {package}")
    said = await _run_apart("bird", "--version")
    if not said.startswith("BIRD version"):
        raise Refused(f"BGP needs a network namespace for BIRD ({said}); allow the agent user namespaces")
    if not said.startswith("BIRD version 2."):
        raise Refused(f"BGP needs BIRD 2, and this box has {said}; install the package bird2")


async def start_bird(folder: Path, recovering: bool, owner: int | None) -> None:
    """On the configuration in the folder. If there is an `owner`, BIRD ends when that process does."""
    command = sys.executable, "-I", "-S", keeper.__file__, str(owner or 0), *(["-R"] if recovering else [])
    if said := await _run_apart(*command, folder=folder):
        raise BirdFailed(said)


@contextlib.contextmanager
def _short_path(folder: Path, name: str) -> Iterator[str]:
    """A socket's path may be no longer than about 100 bytes."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)


class KeeperClient:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.setblocking(False)
        try:
            with _short_path(folder, keeper.KEEPER_SOCKET) as path:
                connection.connect(path)
        except OSError:
            connection.close()
            return None
        return cls(connection)

    def close(self) -> None:
        self._socket.close()

    async def set_link(self, addresses: list[str], mtu: int, grace_s: float) -> None:
        await self._ask(do="set", addresses=addresses, mtu=mtu, grace_s=grace_s)

    async def frames(self) -> socket.socket:
        return (await self._ask(do="frames"))[0]

    async def new_socket(self) -> socket.socket:
        """A TCP socket in BIRD's namespace."""
        return (await self._ask(do="socket"))[0]

    async def kill(self) -> None:
        """Returns once BIRD is gone. It says nothing to its peers."""
        with contextlib.suppress(OSError), contextlib.closing(self):
            await self._ask(do="kill")

    async def _ask(self, **request: object) -> list[socket.socket]:
        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        self._socket.send(json.dumps(request).encode())
        loop.add_reader(self._socket, answered.set)
        try:
            async with asyncio.timeout(ANSWER_S):
                await answered.wait()
        finally:
            loop.remove_reader(self._socket)
        answer, descriptors, *_ = socket.recv_fds(self._socket, 16, 1, socket.MSG_CMSG_CLOEXEC)
        if not answer:
            raise BirdFailed("it has ended")
        sockets = [socket.socket(fileno=each) for each in descriptors]
        for each in sockets:
            each.setblocking(False)
        return sockets


class BirdControl:
    """Each line of a reply begins with a code, or with a space to repeat the last. `CODE ` ends it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, folder: Path) -> Self:
        with _short_path(folder, keeper.CONTROL_SOCKET) as path:
            return cls(*await asyncio.open_unix_connection(path))

    def close(self) -> None:
        self._writer.close()

    async def ask(self, command: str) -> list[str]:
        self._writer.write(f"{command}\n".encode())
        lines: list[str] = []
        async with asyncio.timeout(ANSWER_S):
            while not (lines and lines[-1][:4].isdecimal() and lines[-1][4:5] == " "):
                if not (line := await self._reader.readline()):
                    raise BirdFailed("it has ended")
                if not line.startswith(b"0001 "):  # its greeting
                    lines.append(line.decode(errors="replace").rstrip("\n"))
        if lines[-1][0] in "89":
            raise BirdFailed(f"it refused '{command}': {lines[-1][5:]}")
        return lines

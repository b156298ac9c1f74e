"""A real Linux host in the place of one or more lab hosts, for as long as programs run on it."""

import asyncio
import contextlib
import json
import os
import socket
from collections.abc import Callable, Sequence

from ddcos.base.errors import Refused
from ddcos.hostconfig.server import NicConfig, server_name
from ddcos.hostconfig.shell import network_commands
from ddcos_agent.speaker.keeper import pidfd_open
from ddcos_lab.hardware.hosts.host import LabHost
from ddcos_lab.realhosts import namespace
from ddcos_lab.realhosts.nic import RealNic


class HostNic(RealNic):
    def __init__(self, host: "RealHost", lab_host: LabHost) -> None:
        super().__init__(lab_host, host.tell_keeper)
        self.host = host


class RealHost:
    """Its NICs are set up by the commands that `host-config` prints, unless it is `bare`."""

    def __init__(
        self,
        lab_hosts: Sequence[LabHost],
        planned: Sequence[NicConfig],
        on_end: Callable[[], None],
        bare: bool = False,
    ) -> None:
        self.nics = [HostNic(self, each) for each in lab_hosts]
        self.planned = planned
        self.bare = bare
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._programs: set[int] = set()
        """A pidfd for each."""
        self._ended = False
        self._process: asyncio.subprocess.Process | None = None
        self._to_keeper, theirs = socket.socketpair()
        self._to_keeper.setblocking(False)
        self._news = asyncio.Event()
        self._news.set()
        self._teller = self._loop.create_task(self._keep_telling())
        self._keeper = self._loop.create_task(self._start(theirs))

    @property
    def pid(self) -> int | None:
        """The keeper's."""
        return self._process.pid if self._process else None

    async def gone(self) -> None:
        """Returns once the keeper has exited, and with it whatever ran on the host."""
        await asyncio.wait([self._keeper])
        if self._process:
            await self._process.wait()

    async def admit(self, pid: int) -> int:
        """Keeps the host for as long as a process lives. Returns the process id to enter it by."""
        try:
            program = pidfd_open(pid)
        except OSError as error:
            self._leave(None)
            raise Refused(
                f"the lab cannot watch process {pid}: {error.strerror}; "
                "run 'lab exec' beside the lab, on Linux 5.3 or later"
            ) from None
        self._programs.add(program)
        self._loop.add_reader(program, self._leave, program)
        return await self._keeper

    def follow(self, planned: Sequence[NicConfig]) -> None:
        self.planned = planned
        self.tell_keeper()

    def end(self) -> None:
        """The keeper ends whatever still runs on the host, and the namespaces go with it."""
        if self._ended:
            return
        self._ended = True
        for descriptor in self._programs:
            self._loop.remove_reader(descriptor)
            os.close(descriptor)
        for nic in self.nics:
            nic.close()
        if self._keeper.done():
            self._close_keeper()
        else:
            self._keeper.add_done_callback(lambda _: self._close_keeper())
        self._on_end()

    async def _start(self, theirs: socket.socket) -> int:
        try:
            with theirs:
                process = self._process = await asyncio.create_subprocess_exec(
                    *namespace.command("keep"), stdin=theirs.fileno(), stdout=2, start_new_session=True
                )
            answered = asyncio.Event()
            self._loop.add_reader(self._to_keeper, answered.set)
            await answered.wait()
            self._loop.remove_reader(self._to_keeper)
            answer, descriptors, *_ = socket.recv_fds(
                self._to_keeper, 4096, len(self.nics), socket.MSG_CMSG_CLOEXEC
            )
        except OSError as error:
            answer = f"cannot start a real host: {error.strerror}; see the lab's lab.log".encode()
        if answer != namespace.READY:
            self.end()
            raise Refused(answer.decode() or "the real host ended as it started; see the lab's lab.log")
        if self._ended:
            for descriptor in descriptors:
                os.close(descriptor)
            raise Refused("a port went away while its host started; see 'ddcos show ports'")
        for nic, descriptor in zip(self.nics, descriptors, strict=True):
            nic.open(socket.socket(fileno=descriptor))
        # The keeper says nothing more, so this is its death.
        self._loop.add_reader(self._to_keeper, self.end)
        return process.pid

    def _close_keeper(self) -> None:
        self._loop.remove_reader(self._to_keeper)
        self._teller.cancel()
        self._loop.remove_writer(self._to_keeper)
        self._to_keeper.close()

    def _leave(self, program: int | None) -> None:
        if program is not None:
            self._programs.remove(program)
            self._loop.remove_reader(program)
            os.close(program)
        if not self._programs:
            self.end()

    def tell_keeper(self) -> None:
        self._news.set()

    async def _keep_telling(self) -> None:
        """A server's routes can be more than the socket holds at once."""
        with contextlib.suppress(OSError):
            while await self._news.wait():
                self._news.clear()
                await self._loop.sock_sendall(self._to_keeper, json.dumps(self._settings()).encode() + b"\n")

    def _settings(self) -> namespace.NetnsSettings:
        return namespace.NetnsSettings(
            name=server_name(self.planned[0].port),
            nics=[
                namespace.NicSettings(
                    interface=planned.interface,
                    mac=nic.lab_host.config.mac,
                    carrier=nic.lab_host.wire.port is not None,
                    sysctls={} if self.bare else planned.sysctls,
                    commands=[] if self.bare else list(network_commands(planned)),
                )
                for nic, planned in zip(self.nics, self.planned, strict=True)
            ],
        )

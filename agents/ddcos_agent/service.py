"""One running box: its datastore, its agent on its chips, and the three management listeners."""

import asyncio
import contextlib
import errno
import logging
import random
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ddcos.base.errors import Refused
from ddcos.config import Commit, DataError, Datastore, DatastoreId, Writer
from ddcos.config.datastore.storage import Unreadable
from ddcos.gnmi.server import GnmiServer, GnmiSettings
from ddcos.models import box_schema
from ddcos.netconf.server import NetconfServer
from ddcos.platform.model import Platform
from ddcos.sdk.chip import Chip
from ddcos.security.changes import audit_changes
from ddcos.security.passwords import storable
from ddcos.security.user_config import configured_users
from ddcos_agent.box_agent import BoxAgent, BoxChips
from ddcos_agent.certificates.tls import ServedTls
from ddcos_agent.console.service import ConsoleService
from ddcos_agent.folder import DamagedFolder, StateFolder
from ddcos_agent.northbound.allocations import BoxAllocations
from ddcos_agent.northbound.backend import CoreBackend
from ddcos_agent.northbound.configuration import TranslatedConfig
from ddcos_agent.northbound.configuration.allocations import with_allocations
from ddcos_agent.northbound.configuration.ports import factory_ports
from ddcos_agent.northbound.configuration.users import user_edits
from ddcos_agent.northbound.http import MetricsServer
from ddcos_agent.northbound.logins import box_authenticator
from ddcos_agent.northbound.metrics import render_metrics
from ddcos_agent.northbound.optics import Optics
from ddcos_agent.northbound.publisher import Publisher, WatchedAuditLog
from ddcos_agent.northbound.readings import Readings
from ddcos_agent.northbound.system_files import SystemFiles
from ddcos_agent.recorder.log import Recorder
from ddcos_agent.recorder.service import FlightRecorder
from ddcos_agent.software import launcher
from ddcos_agent.software.service import Software
from ddcos_agent.software.shelf import Shelf
from ddcos_agent.speaker.bird import BirdSpeaker
from ddcos_agent.speaker.interface import Speaker

POLL_S = 5.0
"""How often counters and sensors are read for the alarms that the chip sends no event for."""
_TLS = "/ddcos-system:tls"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Listen:
    """Where and how a box is managed. Port 0 picks a free one."""

    host: str = "127.0.0.1"
    netconf_port: int = 0
    gnmi_port: int = 0
    metrics_port: int = 0
    require_client_certificate: bool = False
    open_metrics: bool = False


class Box:
    """Started once and stopped once; a restart is a new `Box` on the same folder with new chip sessions."""

    store: Datastore
    agent: BoxAgent
    tls: ServedTls
    recorder: Recorder

    def __init__(
        self,
        folder: Path,
        chips: Chip | Sequence[Chip],
        listen: Listen | None = None,
        restart: Callable[[], None] | None = None,
        reboot: Callable[[], None] | None = None,
        speaker: Speaker | None = None,
    ) -> None:
        """`restart` restarts the agent alone and `reboot` the whole box, when a client asks."""
        self.folder = StateFolder(folder)
        self.listen = listen or Listen()
        self._sessions = chips if isinstance(chips, Sequence) else [chips]
        self._restarts = {"ddcos-system:restart-agent": restart, "ietf-system:system-restart": reboot}
        self._speaker = speaker or BirdSpeaker(folder)
        self._running = contextlib.AsyncExitStack()
        self._listeners: contextlib.AsyncExitStack | None = None
        self._gnmi: GnmiServer | None = None
        self._started = False

    @property
    def busy(self) -> bool:
        """Whether a commit, message, table write or damping timer is pending."""
        return self._started and (self._backend.busy or self.agent.busy)

    async def start(self, management: bool = True) -> None:
        """Runs the saved configuration. If this fails, all is stopped again and the sessions closed."""
        for chip in self._sessions:
            self._running.push_async_callback(chip.close)
        try:
            await self._start_agent()
            if management:
                await self.start_management()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """With no goodbye to peers or clients, and no change to the chip."""
        if self._started:
            self._started = False
            self.store.backend = None
            self.agent.stop()
        await self.stop_management()
        await self._running.aclose()

    async def start_management(self) -> None:
        if self._listeners:
            return
        listen = self.listen
        async with contextlib.AsyncExitStack() as listeners:
            with _binding("NETCONF", listen.host, listen.netconf_port):
                netconf_port = await self._netconf.start(*_netconf_address(listen))
            listeners.push_async_callback(self._netconf.stop)
            settings = GnmiSettings(
                certificate=self.tls.certificate,
                key=self.tls.key,
                host=listen.host,
                port=listen.gnmi_port,
                client_ca=self._client_ca,
            )
            gnmi = self._gnmi = GnmiServer(self.store, self._users, settings, audit=self._audit)
            with _binding("gNMI", listen.host, listen.gnmi_port):
                await gnmi.start()
            listeners.push_async_callback(gnmi.stop)
            users = None if listen.open_metrics else self._users
            http = MetricsServer(self._metrics, self._health, users, lambda: self.tls.context)
            with _binding("metrics", listen.host, listen.metrics_port):
                metrics_port = await http.start(listen.host, listen.metrics_port)
            listeners.push_async_callback(http.stop)
            self._listeners = listeners.pop_all()
        self.listen = replace(
            listen, netconf_port=netconf_port, gnmi_port=gnmi.port, metrics_port=metrics_port
        )

    async def stop_management(self) -> None:
        listeners, self._listeners = self._listeners, None
        if listeners:
            await listeners.aclose()

    async def _start_agent(self) -> None:
        self._credentials = self.folder.credentials()
        self.tls = ServedTls(self.folder, self._tls_changed)
        chips = await BoxChips.described(self._sessions)
        translation = await self._open_datastore(chips.platform)

        self.agent = BoxAgent(chips, random.SystemRandom(), self._speaker)
        self._running.callback(self.agent.stop)
        allocations = BoxAllocations(self.folder, self.store)
        await self.agent.start(with_allocations(translation.config, allocations.held), patient=True)
        self._backend = self.store.backend = CoreBackend(self.agent, translation, allocations.held)
        allocations.serve(self._backend.allocate)
        self._readings = Readings(chips, self.folder.cleared_counters, lambda: self.agent.counters().drops)
        optics = Optics(self.agent, self.folder.worn_lanes)
        self._publisher = Publisher(
            self.store, self.agent, self._backend, self._readings, self._audit, optics
        )
        self._running.callback(self._publisher.stop)
        alarms = self._publisher.alarms.raised()
        flight = FlightRecorder(self.folder, self.store, self.agent, self._audit, alarms, lambda: self.tls.ca)
        self._running.callback(flight.stop)
        self.recorder = flight.recorder
        self.store.provide(_TLS, self.tls.state)
        self.store.register_rpc("ddcos-system:install-certificate", self.tls.install)
        self.store.register_rpc("ddcos-system:renew-certificate", self.tls.renew)
        for rpc, restart in self._restarts.items():
            self._publisher.offer_restart(rpc, restart)
        self._system_files = SystemFiles(self.folder)
        self._system_files.follow(self.store.running)
        self.store.listen(
            lambda event: self._system_files.follow(event.new) if type(event) is Commit else None
        )
        self._running.callback(asyncio.create_task(self._poll()).cancel)

        self._users = box_authenticator(self.store, self.folder, self._audit, self.recorder.record)
        audit_changes(self.store, self._audit)
        host_key = self._credentials.host_key
        console = ConsoleService(self.store, self._users, self._audit)
        self._netconf = NetconfServer(
            self.store, self._users, host_key=host_key, audit=self._audit, console=console
        )
        if launcher.running and (restart := self._restarts["ddcos-system:restart-agent"]):
            software = Software(Shelf(self.folder.path.absolute()), launcher.running, restart, self.recorder)
            software.serve(self.store)
            self._running.callback(software.stop)
        self._started = True

    async def _open_datastore(self, platform: Platform) -> TranslatedConfig:
        self.folder.require_configuration()
        try:
            self.store = await Datastore.open(box_schema(), self.folder.datastore)
        except Unreadable as error:
            raise DamagedFolder(self.folder.datastore, str(error)) from None
        self._running.push_async_callback(self.store.close)
        self.store.rewrite("/ietf-system:system/authentication/user/password", storable)
        self._audit = WatchedAuditLog(self.folder.audit_log, self.store)
        users, is_new = self._credentials.users, not self.store.running
        if is_new and not self.folder.expects_no_configuration:
            raise self.folder.no_configuration()
        if edits := user_edits(users) + (factory_ports(platform) if is_new else []):
            await self.store.edit(DatastoreId.RUNNING, edits, Writer(user="", protocol="console"))
            if not is_new:
                self._audit.record("", "console", "set-users", ", ".join(user.name for user in users))
        await asyncio.to_thread(self.folder.started, configured_users(self.store.running))
        try:
            return TranslatedConfig(platform).after(self.store.running)
        except DataError as error:
            raise Refused(
                f"the configuration in {self.folder.path} does not fit this {platform.name}: {error}; "
                "use the box's own folder, or an empty one"
            ) from None

    @property
    def _client_ca(self) -> bytes | None:
        return self.tls.ca if self.listen.require_client_certificate else None

    def _tls_changed(self) -> None:
        if self._gnmi:
            self._gnmi.use(self.tls.certificate, self.tls.key, self._client_ca)
        self.store.state_changed(_TLS)

    async def _poll(self) -> None:
        pause_s = random.uniform(0, POLL_S)  # so that a lab's boxes do not all poll at once
        while True:
            self.tls.follow_files()
            self._system_files.follow(self.store.running)
            try:
                await self._publisher.alarms.check()
            except Exception:
                log.exception("cannot read the chip's counters and sensors; trying again")
            await asyncio.sleep(pause_s)
            pause_s = POLL_S

    async def _metrics(self) -> str:
        return await render_metrics(
            self.agent, self._readings, self._publisher.alarms, self._publisher.hosts()
        )

    def _health(self) -> dict[str, object]:
        return {"status": "ok", "busy": self.busy, "configured": self.agent.config is not None}


def _netconf_address(listen: Listen) -> tuple[str, int]:
    """`::` is every address of both families, since gRPC cannot be kept from taking it so."""
    if listen.host != "::":
        return listen.host, listen.netconf_port
    with socket.create_server(
        ("::", listen.netconf_port), family=socket.AF_INET6, dualstack_ipv6=True
    ) as both:
        return "", both.getsockname()[1]


@contextlib.contextmanager
def _binding(protocol: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror or error
        raise Refused(
            f"cannot listen for {protocol} on {host} port {port}: {cause}; choose another address or port"
        ) from None

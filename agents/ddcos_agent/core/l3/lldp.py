"""LLDP on host ports: says who this NCP is, and remembers who answers."""

from ddcos.packets.lldp import Lldpdu
from ddcos.sdk.events import HostFrame
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import Context
from ddcos_agent.core.views import LldpView

# The defaults of IEEE 802.1AB.
INTERVAL_S = 30.0
TTL_S = 120

NEIGHBORS_PER_PORT = 8


class LldpNeighbors:
    def __init__(self, context: Context, config: BoxConfig) -> None:
        self._context = context
        self._config = config
        self._heard: dict[str, dict[tuple[str, str], tuple[Lldpdu, float]]] = {}
        self._send_s = context.now_s + INTERVAL_S

    def configure(self, config: BoxConfig) -> None:
        renamed, self._config = config.hostname != self._config.hostname, config
        self._heard = {port: heard for port, heard in self._heard.items() if port in config.ports}
        for port in config.ports if renamed else ():
            self._send(port)

    def port_changed(self, port: str, up: bool) -> None:
        if up:
            self._send(port)
        elif self._heard.pop(port, None):
            self._context.changes.hosts = True

    def hear(self, port: str, lldp: Lldpdu) -> None:
        context, key = self._context, (lldp.chassis_id, lldp.port_id)
        heard = self._heard.setdefault(port, {})
        old = heard.pop(key, None)
        if len(heard) >= NEIGHBORS_PER_PORT:
            context.counters.refuse("too-many-lldp-neighbors")
            return
        if lldp.ttl_s:
            heard[key] = (lldp, context.now_s)
            if old is None:
                # A newcomer need not wait a whole interval to learn who we are (802.1AB's fast start).
                self._send(port)
        if old is None or old[0] != lldp:
            context.changes.hosts = context.dirty = True

    def keepalive_timer(self) -> None:
        context = self._context
        for heard in self._heard.values():
            for key, (lldp, heard_s) in list(heard.items()):
                if context.now_s - heard_s > lldp.ttl_s:
                    del heard[key]
                    context.changes.hosts = True
        if self._send_s <= context.now_s + self._config.timers.interval_s / 2:
            self._send_s = context.now_s + INTERVAL_S
            for port in self._config.ports:
                self._send(port)

    def _send(self, port: str) -> None:
        config = self._config
        if port in config.ports and port in self._context.ports_up:
            lldp = Lldpdu(config.slot.name, port, TTL_S, config.hostname or config.slot.name)
            self._context.outbox.append(HostFrame(port, lldp.frame(config.router_mac)))

    def system_name(self, port: str) -> str:
        return next(filter(None, (lldp.system_name for lldp, _ in self._heard.get(port, {}).values())), "")

    def views(self) -> list[LldpView]:
        stalled_s = self._context.stalled_s
        return [
            LldpView(
                port,
                lldp.chassis_id,
                lldp.port_id,
                lldp.system_name,
                heard_s + stalled_s,
                lldp.port_description,
            )
            for port in self._config.ports
            for lldp, heard_s in self._heard.get(port, {}).values()
        ]

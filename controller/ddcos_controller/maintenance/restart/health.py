"""Whether a box has restarted, and whether all that worked on it before works again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from grpc import StatusCode
from pydantic import BaseModel

from ddcos.base.errors import Refused
from ddcos.base.wording import some
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.views.reading import Answers, Connect, ask, bare, read_state
from ddcos.views.state import ALARMS, IDENTITY, LINKS, PORTS, UP, BoxState, LinkReading
from ddcos_controller.rollout.health_check import BOX_FAILURES
from ddcos_controller.rollout.wording import as_selectors

_STARTED = "/ietf-system:system-state/clock/boot-datetime"
_RUN_ID = "/ddcos-fabric:fabric-state/run-id"
_DIRECTORY = "/ddcos-fabric:fabric-state/directory"
_SESSIONS = "/ddcos-bgp-state:bgp-state/sessions"
_BUSY = "/ddcos-fabric:fabric-state/busy"


class Baseline(BaseModel):
    started: str
    run_id: str = ""
    """Empty for a release that has none."""
    links: list[str]
    """Fabric ports in service, but for those that were only kept for the floor."""
    ports: list[str]
    """Host ports that are up."""
    failures: list[str]
    had_peers: bool = False
    sessions: list[str] = []
    """The BGP sessions that are established."""


async def read_baselines(connect: Connect, names: Sequence[str]) -> dict[str, Baseline]:
    async def baseline(_: str, client: GnmiClient) -> Baseline:
        started, state = await client.get(_STARTED), await read_state(client, (*LINKS, *PORTS, *ALARMS))
        alarmed = {resource.partition(":")[2] for _, resource in state.alarms}
        return Baseline(
            started=started,
            run_id=await _run_id(client),
            links=[port for port, link in state.links.items() if link.state == UP and port not in alarmed],
            ports=[name for name, port in state.host_ports().items() if port.oper_status == UP],
            failures=[kind for kind, _ in state.alarms if kind in BOX_FAILURES],
            had_peers=await _has_peers(client),
            sessions=await _established(client),
        )

    read = await ask(connect, names, baseline)
    for name, why in read.missing.items():
        raise Refused(f"{name} does not answer, so it cannot be restarted: {why}")
    return read.found


async def _has_peers(client: GnmiClient) -> bool:
    """An NCP's links stay up while its agent is mute, until the grace time ends. This takes an answer."""
    directory = bare(await client.get(_DIRECTORY) or {})
    return any(peer["state"] == "current" for peer in directory.get("peer", ()))


async def restarted(connect: Connect, before: Mapping[str, Baseline]) -> Answers[bool]:
    return await ask(connect, before, lambda name, client: _has_restarted(client, before[name]))


async def _has_restarted(client: GnmiClient, before: Baseline) -> bool:
    """The start time is the wall clock's, so it decides only for an agent that names no run."""
    if before.run_id:
        return await _run_id(client) != before.run_id
    return bool(await client.get(_STARTED) != before.started)


async def _run_id(client: GnmiClient) -> str:
    return str(await get_if_modelled(client, _RUN_ID) or "")


async def _established(client: GnmiClient) -> list[str]:
    sessions = bare(await get_if_modelled(client, _SESSIONS) or {}).get("session", ())
    return [f"{each['peer']} on {each['port']}" for each in sessions if each["state"] == "established"]


async def get_if_modelled(client: GnmiClient, path: str) -> Any:
    """None from a release whose models lack the path."""
    try:
        return await client.get(path)
    except GnmiError as error:
        if error.code is not StatusCode.UNIMPLEMENTED:
            raise
        return None


async def new_problems(
    connect: Connect, before: Mapping[str, Baseline], releases: dict[str, str]
) -> list[str]:
    """Also notes in `releases` what each box that is back runs."""

    async def examine(name: str, client: GnmiClient) -> list[str]:
        if not await _has_restarted(client, before[name]):
            return [f"{name} has not restarted"]
        state = await read_state(client, (*IDENTITY, *LINKS, *PORTS, *ALARMS))
        releases[name] = state.about.os_release
        problems = list(_regressions(name, before[name], state))
        if not problems and before[name].had_peers and not await _has_peers(client):
            return [f"{name} is in touch with no other NCP"]
        if (sessions := set(before[name].sessions)) and (lost := sessions - set(await _established(client))):
            problems.append(f"{name} has lost its BGP session with {some(sorted(lost))}")
        return problems or ([f"{name} has not finished recovering"] if await client.get(_BUSY) else [])

    read = await ask(connect, before, examine)
    silent = [f"{name} is not back: {why}" for name, why in read.missing.items()]
    return silent + [problem for problems in read.found.values() for problem in problems]


def _regressions(name: str, before: Baseline, state: BoxState) -> Iterator[str]:
    if state.about.box != name:
        yield f"{name} came back without its configuration"
        return
    for (kind, _), alarm in state.alarms.items():
        if kind in BOX_FAILURES and kind not in before.failures:
            yield f"{name}: {alarm.text}"
    if dark := [port for port in before.links if not _identified(state.links.get(port))]:
        yield f"{name} no longer sees its neighbour on {as_selectors(dark)}"
    up = {port for port, each in state.host_ports().items() if each.oper_status == UP}
    if down := [port for port in before.ports if port not in up]:
        yield f"{name} has lost its host on {as_selectors(down)}"


def _identified(link: LinkReading | None) -> bool:
    return link is not None and (link.peer_box, link.peer_port) == (link.expected_box, link.expected_port)

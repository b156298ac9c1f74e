"""`/ddcos-bgp-state:bgp-state`: an NCP's sessions, and the routes that it has imported."""

from ddcos.config import Selection, Tree
from ddcos_agent.core.bgp.views import LearnedView, SessionView
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.state.trees import WallClock, keyed, present

_RANK = "local-preference", "as-path-length", "origin", "med"


async def bgp_state(agent: Agent, clock: WallClock, wanted: Selection) -> Tree:
    state = {}
    if "sessions" in wanted:
        sessions = (_session(each, clock) for each in agent.bgp_sessions())
        state["sessions"] = present({"session": keyed(sessions, "port", "peer")})
    if "learned" in wanted:
        state["learned"] = present({"path": keyed(map(_path, agent.bgp_learned()), "port", "peer", *_RANK)})
    return present(state)


def _session(view: SessionView, clock: WallClock) -> Tree:
    return present(
        {
            "port": view.port,
            "peer": view.peer,
            "tenant": view.vrf,
            "asn": view.asn,
            "state": view.state.value,
            "since": clock.date(view.since_s),
            "received": view.received,
            "accepted": view.accepted,
            "announced": view.announced,
            "last-error": view.last_error,
            "modelled": view.modelled,
        }
    )


def _path(view: LearnedView) -> Tree:
    rank = dict(zip(_RANK, view.rank, strict=True))
    return {"port": view.port, "peer": view.peer, "tenant": view.vrf, **rank, "prefixes": view.prefixes}

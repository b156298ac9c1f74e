"""`/ddcos-port:hosts`: the addresses and the LLDP speakers that an NCP has heard on its ports."""

from collections import defaultdict

from ddcos.config import Selection, Tree
from ddcos_agent.core.views import LldpView
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.state.trees import keyed, present


async def hosts_state(agent: Agent, wanted: Selection) -> Tree:
    state = {}
    if "neighbor" in wanted:
        neighbors = (
            present({"port": host.port, "address": host.address, "mac": host.mac, "tenant": host.vrf})
            for host in agent.hosts()
        )
        state["neighbor"] = keyed(neighbors, "port", "address")
    if "lldp" in wanted:
        by_port = defaultdict(list)
        for speaker in agent.lldp():
            by_port[speaker.port].append(speaker)
        state["lldp"] = keyed((_port(*item) for item in by_port.items()), "port")
    return present(state)


def _port(port: str, heard: list[LldpView]) -> Tree:
    """The order does not depend on who spoke last, so a repeated announcement changes nothing."""
    heard.sort(key=lambda each: (not each.system_name, each.system_name, each.chassis_id, each.port_id))
    speakers = ({"index": index, **_speaker(each)} for index, each in enumerate(heard, 1))
    return {"port": port, **_speaker(heard[0]), "speaker": keyed(speakers, "index")}


def _speaker(heard: LldpView) -> Tree:
    return present(
        {
            "chassis-id": heard.chassis_id,
            "port-id": heard.port_id,
            "port-description": heard.port_description,
            "system-name": heard.system_name,
        }
    )

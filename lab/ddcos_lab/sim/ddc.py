"""Lays a DDC out for the engine, from what its chips hold."""

import numpy as np

from ddcos_lab.sim.engine import state
from ddcos_lab.sim.engine.state import NONE
from ddcos_lab.sim.messages import Messages, check_ways
from ddcos_lab.sim.network import HOP_PS, FabricLinks, Network, byte_ps, cable_ps
from ddcos_lab.sim.settings import SimSettings
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Ints, Sprays


class Ddc(Network):
    """Port 2H + h is the scheduler that grants credit for host h."""

    def __init__(self, snapshot: Snapshot, connections: Messages, settings: SimSettings) -> None:
        super().__init__(snapshot, connections, settings)
        self.description = "DDC"
        sprays = Sprays(snapshot)
        box = np.array([host.box for host in self.hosts], np.int64)
        ncp = sprays.ncp_of_box[box]
        check_ways(snapshot, connections, sprays.connected[ncp[self.source], ncp[self.destination]], "DDC")

        self._add_boxes(len(snapshot.boxes))
        self.boxes["hbm_limit"] = self.ncp.platform.hbm_bytes
        self.boxes["headroom_limit"] = self.qos.headroom_pool_bytes
        self.links = np.zeros(len(sprays.box), state.LINK)
        self.links["far_box"], self.links["byte_ps"] = sprays.far_box, byte_ps(sprays.speed_gbps)
        self.links["delay_ps"] = cable_ps([each.cable_m for each in snapshot.boxes])[sprays.box]
        self.fabric_links = link_names(sprays, box)
        ncps, destination = np.unique(ncp, return_inverse=True)
        self._add_routes(sprays.first_link, sprays.share[:, ncps] > 0)
        self._add_voqs(box, destination, sprays.links_crossed()[ncp[self.source], ncp[self.destination]])

    def fabric_bytes(self) -> Ints:
        return self.links["sent_bytes"]

    def _add_voqs(self, box: Ints, destination: Ints, links_crossed: Ints) -> None:
        count, classes = len(self.hosts), len(self.classes)
        key = box[self.source] * count * classes + self.lane(self.destination)
        _, first, self.pairs["voq"] = np.unique(key, return_index=True, return_inverse=True)
        self._add_ports(box, state.EGRESS, own_ports=count, own_queues=len(first))
        schedulers = self.ports[2 * count :]
        schedulers["kind"], schedulers["byte_ps"] = state.SCHEDULER, self.ports["byte_ps"][:count]

        cable = int(cable_ps(self.ncp.cable_m))
        control_ps = links_crossed * (cable + HOP_PS)
        cell_ps = self.qos.cell_bytes * byte_ps(self.ncp.platform.fabric_speed_gbps)
        self.pairs["fixed_ps"] += np.where(links_crossed, 3 * control_ps + links_crossed * cell_ps, HOP_PS)

        self.voqs = np.zeros(len(first), state.VOQ)
        self.voqs["queue"] = len(self.lanes) + np.arange(len(first))
        self.voqs["destination"] = destination[self.destination[first]]
        self.voqs["egress_lane"] = self.lane(count + self.destination)[first]
        self.voqs["scheduler_lane"] = self.lane(2 * count + self.destination)[first]
        self.voqs["control_ps"] = control_ps[first]
        queues = self.queues[len(self.lanes) :]
        queues[:] = self._host_queues()[self.lane(self.destination)[first]]
        queues["box"] = box[self.source[first]]


def link_names(sprays: Sprays, boxes_in_use: Ints) -> FabricLinks:
    names = [sprays.name(link) for link in range(len(sprays.box))]
    return FabricLinks(
        names, sprays.speed_gbps, np.where(np.isin(sprays.box, boxes_in_use), sprays.box, NONE)
    )

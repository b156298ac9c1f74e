"""Which ports of a snapshot are in tenants that reach each other."""

import numpy as np

from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Flags, Ints


class JoinedTenants:
    def __init__(self, snapshot: Snapshot) -> None:
        names, self.of_port = np.unique([port.vrf for port in snapshot.ports], return_inverse=True)
        numbers = {name: number for number, name in enumerate(names.tolist())}
        self._joined = np.eye(len(names), dtype=bool)
        for one, other in snapshot.shared:
            if one in numbers and other in numbers:
                self._joined[numbers[one], numbers[other]] = True

    def joins(self, sources: Ints, destinations: Ints) -> Flags:
        """For each pair of ports."""
        return self._joined[self.of_port[sources], self.of_port[destinations]]

"""A virtual box: its chips, and their links in front-panel order."""

from ddcos.base.errors import BadInput
from ddcos.base.wording import counted
from ddcos.platform.ids import chip_name
from ddcos.platform.model import Platform
from ddcos.sdk.counters import Optic
from ddcos_lab.hardware.chip.chip import VirtualChip
from ddcos_lab.hardware.fabric.links import LinkEnd
from ddcos_lab.hardware.world import RackContext


class VirtualBox:
    def __init__(self, world: RackContext, name: str, platform: Platform, serial: str) -> None:
        self.name = name
        self.platform = platform
        self.serial = serial
        self.powered = True
        """Its chips may be off all the same."""
        self.fabric_optics: tuple[float, dict[str, Optic]] | None = None
        """What they last read, and at which temperature. Any change to a link forgets it."""
        self.chips = [
            VirtualChip(world, chip_name(name, number, platform.chips), self, number)
            for number in range(1, platform.chips + 1)
        ]
        places = map(platform.layout.on_chip, range(platform.fabric_links))
        self.links = [self.chips[chip - 1].links[link] for chip, link in places]

    def chip(self, number: int) -> VirtualChip:
        if not 1 <= number <= len(self.chips):
            raise BadInput(f"{self.name} has no chip {number}; it has {counted(len(self.chips), 'chip')}")
        return self.chips[number - 1]

    def port(self, name: str) -> list[LinkEnd]:
        """The links of a cage, a half or a link."""
        if not (links := self.platform.links(name)):
            usage = self.platform.layout.usage(self.platform.fabric_ports)
            raise BadInput(f"{self.name} has no fabric port {name!r}; use {usage}")
        return self.links[links.start : links.stop]

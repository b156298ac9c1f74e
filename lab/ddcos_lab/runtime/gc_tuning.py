"""When the lab's process looks for garbage. A full look stalls it for seconds in a large lab, and with it
every repair, so what lives long is looked at only after enough boxes have been stopped."""

import gc

_STOPPED_SHARE = 0.04
_FEWEST_STOPPED = 4


def hold_off() -> None:
    """For a lab that is starting: nearly all that it makes is kept."""
    gc.set_threshold(50_000, 20, 20)
    gc.disable()


def resume() -> None:
    """Exempts all that there is from the routine collections. The little that is dead waits for a sweep."""
    gc.freeze()
    gc.enable()


def sweep() -> None:
    gc.unfreeze()
    gc.collect()
    resume()


class StoppedBoxes:
    """A stopped box is a knot of references, which only a sweep frees."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, boxes_in_lab: int) -> None:
        """Call it as the box starts again, when no repair is waiting on the process."""
        self._count += 1
        # A process that never resumed has exempted nothing.
        if gc.get_freeze_count() and self._count >= max(_FEWEST_STOPPED, _STOPPED_SHARE * boxes_in_lab):
            self._count = 0
            sweep()

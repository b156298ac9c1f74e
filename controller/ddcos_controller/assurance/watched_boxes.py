"""`show boxes`, from the telemetry in memory."""

import time
from collections.abc import Sequence

from ddcos.base.durations import date
from ddcos.views.boxes import box_row
from ddcos.views.links import lost_chips
from ddcos.views.rows import BoxRow, Shown
from ddcos.views.state import BoxState
from ddcos_controller.inventory import in_order
from ddcos_controller.telemetry.view import FabricView


def watched_boxes(view: FabricView, only: Sequence[str] | None) -> Shown[BoxRow]:
    """From memory, so that a box that cannot be read has a row too."""
    rows = []
    for name in only or in_order({*view.names, *view.boxes}):
        box = view.boxes.get(name)
        if box is None:
            rows.append(box_row(name, BoxState(), False, state="absent", reason="it is not in the inventory"))
        elif box.live:
            rows.append(row := box_row(name, box.state, box.state.sees_chip))
            if lost_chips(box.state):  # it lists none of their links
                row.links_total = len(view.peers.get(name, ())) or row.links_total
        else:
            heard = date(time.time() - box.silent_for_s) if box.heard_s else None
            rows.append(box_row(name, box.state, False, state="stale", reason=box.reason, heard=heard))
    return Shown(items=rows)

"""Run as a release that is about to be tried: does it load, and can it read the configuration named?

Older releases call this in newer ones, so its argument and exit statuses stay.
"""

import importlib
import sys
from pathlib import Path

UNREADABLE = 3


def _check(datastore: Path) -> int:
    # This also leaves the compiled modules behind, which shortens the time without an agent.
    for module in ("ddcos.cli.parsers", "ddcos_agent.cli.agent", "ddcos_agent.daemon"):
        importlib.import_module(module)
    from ddcos.base.errors import BadInput
    from ddcos.config.datastore.storage import Storage
    from ddcos.models import box_schema

    try:
        Storage(box_schema(), datastore).load()
    except BadInput as error:
        print(error, file=sys.stderr)
        return UNREADABLE
    return 0


if __name__ == "__main__":
    sys.exit(_check(Path(sys.argv[1])))

"""Many hosts' names in a few characters, as Slurm writes them and every command reads them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from ddcos.base.wording import natural

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.DOTALL)


def host_list(hosts: Iterable[str | None]) -> str:
    """`gpu-[001-004,009],store-1`, with `:NIC` after each if all have the same one."""
    parts = [host.partition(":") for host in hosts if host]
    nics = {colon + nic for _, colon, nic in parts}
    nic = nics.pop() if len(nics) == 1 else ""
    numbered: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    items = []
    for server in sorted({server for server, _, _ in parts}, key=natural):
        if match := _LAST_NUMBER.fullmatch(server):
            numbered[match[1], match[3]].append(match[2])
        else:
            items.append(server)
    items += (stem + _spans(numbers) + tail for (stem, tail), numbers in numbered.items())
    return ",".join(item + nic for item in items)


def _spans(numbers: list[str]) -> str:
    """A run has one width, so that leading zeros survive."""
    runs = groupby(enumerate(numbers), lambda pair: (int(pair[1]) - pair[0], len(pair[1])))
    spans = ([number for _, number in run] for _, run in runs)
    text = ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else span[0] for span in spans)
    return text if len(numbers) == 1 else f"[{text}]"

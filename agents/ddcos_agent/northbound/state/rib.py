"""`/ddcos-rib:rib`: every path that an NCP knows, and why it won or lost."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

import msgspec

from ddcos import readback
from ddcos.config import DataError, Selection, Tree
from ddcos.readback import PackedRib, RibPath
from ddcos.sdk.tables import DEFAULT_TABLE
from ddcos_agent.core.routing.explain import page_views, route_views
from ddcos_agent.core.routing.router import Router
from ddcos_agent.core.views import RouteView
from ddcos_agent.loop import Agent
from ddcos_agent.northbound.state.trees import keyed, present

MAX_LISTED_ROUTES = 10_000


async def rib_state(agent: Agent, wanted: Selection) -> Tree | None:
    router = agent.router
    if router is None:
        return None
    state: dict[str, object] = {"learning": router.own.learning, "shunned": router.own.shunned}
    if asked := wanted.child("table"):
        sizes: Counter[str] = Counter()
        for key, page in router.rib.selected.items():
            sizes[key.vrf] += page.count
        tables = []
        for vrf, size in sorted(sizes.items()):
            name = vrf or DEFAULT_TABLE
            if members := asked.entry((name,)):
                prefixes = named_prefixes(members, size, name)
                views = (view for prefix in prefixes for view in _views(router, vrf, prefix))
                routes = keyed(_routes(views), "prefix")
                tables.append(present({"name": name, "prefixes": size, "route": routes}))
        state["table"] = keyed(tables, "name")
    for leaf, own_only in (("packed", False), ("packed-own", True)):
        if leaf in wanted.members:
            state[leaf] = await _packed(router, own_only)
    return present(state)


def named_prefixes(wanted: Selection, size: int, table: str) -> list[str | None]:
    """Those of a table's list `route` that a request asks for. None stands for all."""
    if "route" not in wanted.members:
        return []
    keys = wanted.members["route"].keys()
    if keys is not None:
        return [str(prefix) for (prefix,) in sorted(keys)]
    if size > MAX_LISTED_ROUTES:
        problem = f"table {table} has {size:,} prefixes, and at most {MAX_LISTED_ROUTES:,} are listed"
        raise DataError("too-big", f"{problem}; name a prefix, or read 'packed'")
    return [None]


def _views(router: Router, vrf: str, prefix: str | None) -> Iterator[RouteView]:
    with suppress(ValueError):
        yield from route_views(router, vrf, prefix)


def _routes(views: Iterable[RouteView]) -> Iterator[Tree]:
    for prefix, own in groupby(views, lambda view: view.prefix):
        paths = ({"index": index, **msgspec.to_builtins(_path(view))} for index, view in enumerate(own, 1))
        yield {"prefix": prefix, "path": keyed(paths, "index")}


def _path(view: RouteView) -> RibPath:
    way = view.source_vrf, view.system_port, view.next_hop
    return RibPath(view.protocol, view.active, view.reason, *way, *(view.rank or ()))


async def _packed(router: Router, own_only: bool) -> str:
    """The agent has a turn after each page, so that a long read delays no repair."""
    numbers: dict[tuple[RibPath, ...], int] = {}
    pages = []
    for key in sorted(router.rib.selected):
        classes = [
            (numbers.setdefault(tuple(map(_path, views)), len(numbers)), mask)
            for mask, views in page_views(router, key, own_only=own_only)
        ]
        if classes:
            pages.append((key, classes))
            await asyncio.sleep(0)
    return readback.pack_rib(PackedRib(list(numbers), pages))

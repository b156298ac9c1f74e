"""Reads boxes afresh, for the answers that must not be a sample old."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ddcos.base.errors import DdcosError
from ddcos.gnmi.client import GnmiClient, Subscription
from ddcos.views.state import BoxState

AT_ONCE = 32
"""Boxes being read at one time, so that the replies of 648 are never held together."""

_T = TypeVar("_T")

Connect = Callable[[str], AbstractAsyncContextManager[GnmiClient]]
"""Lends a client of the named box, or raises DdcosError."""


@dataclass(frozen=True, slots=True)
class Answers(Generic[_T]):
    found: dict[str, _T]
    missing: dict[str, str]
    """Why each of the other boxes could not be read."""


async def ask(
    connect: Connect, names: Iterable[str], question: Callable[[str, GnmiClient], Awaitable[_T]]
) -> Answers[_T]:
    """Keeps the order of `names`."""
    turns = asyncio.Semaphore(AT_ONCE)

    async def one(name: str) -> _T | DdcosError:
        try:
            async with connect(name) as client, turns:
                return await question(name, client)
        except DdcosError as error:
            return error

    names = list(names)
    results = dict(zip(names, await asyncio.gather(*map(one, names)), strict=True))
    return Answers(
        {name: result for name, result in results.items() if not isinstance(result, DdcosError)},
        {name: str(result) for name, result in results.items() if isinstance(result, DdcosError)},
    )


def bare(members: Mapping[str, Any]) -> dict[str, Any]:
    """An RFC 7951 object without the module names on its members."""
    return {name.rpartition(":")[2]: value for name, value in members.items()}


async def read_state(client: GnmiClient, paths: Iterable[str]) -> BoxState:
    state = BoxState()
    async for batch in client.subscribe(map(Subscription, paths), once=True):
        state.apply(batch)
    return state


async def read_states(connect: Connect, names: Iterable[str], *paths: str) -> Answers[BoxState]:
    return await ask(connect, names, lambda _, client: read_state(client, paths))

"""The datastore's back end: checks a configuration against the box, and hands it to the core."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ddcos.allocated import HeldAllocation
from ddcos.base.errors import DdcosError
from ddcos.config import DataError, NodeChange, Segment, Tree
from ddcos.config.datastore.offload import changes_much, compute_write
from ddcos_agent.box_agent import BoxAgent
from ddcos_agent.northbound.configuration import TranslatedConfig
from ddcos_agent.northbound.configuration.allocations import with_allocations
from ddcos_agent.northbound.configuration.refusal import refusal
from ddcos_agent.northbound.configuration.users import refuse_lockout

_HARDWARE = "ietf-hardware:hardware"


class CoreBackend:
    def __init__(
        self, agent: BoxAgent, applied: TranslatedConfig, allocations: tuple[HeldAllocation, ...] = ()
    ) -> None:
        self._allocations = allocations
        self._turn = asyncio.Lock()
        self._agent = agent
        self.applied = applied
        self._checked = applied
        self.busy = False

    async def check(self, old: Tree, new: Tree, changes: Sequence[NodeChange]) -> None:
        refuse_lockout(old, new)
        if _HARDWARE in new:
            # No deviation can say this: pyang accepts only `replace` for `config`, and libyang only `add`.
            raise refusal((Segment(_HARDWARE),), "the box reports its components itself; leave /hardware out")
        if self._checked is not self.applied and self._checked.tree == new:  # validated, and now committed
            self._checked = replace(self._checked, tree=new)
        else:
            work = partial(self.applied.after, new, changes if old is self.applied.tree else None)
            self._checked = await compute_write(work, changes_much(changes))

    async def apply(self, old: Tree, new: Tree, changes: Sequence[NodeChange]) -> None:
        before = self.applied
        if self._checked.tree is not new:
            self._checked = await compute_write(partial(before.after, new), changes_much(changes))
        # Set first: when the chip refuses, the core already holds the new one, and must be given the old.
        self.applied = self._checked
        if self.applied.config is not before.config:
            await self._configure("; the change is undone")

    async def allocate(self, allocations: tuple[HeldAllocation, ...]) -> None:
        self._allocations = allocations
        await self._configure()

    async def _configure(self, aftermath: str = "") -> None:
        async with self._turn:
            self.busy = True
            try:
                await self._agent.configure(with_allocations(self.applied.config, self._allocations))
            except DdcosError as error:
                raise DataError("operation-failed", f"{error}{aftermath}", app_tag="chip") from None
            finally:
                self.busy = False

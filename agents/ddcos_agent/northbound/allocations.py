"""The jobs' tenants that a box holds: the `allocate` RPC, their file and their state.

They are kept beside the datastore, so that no lock or unconfirmed commit holds them up, and no revert or
replaced configuration undoes them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import msgspec

from ddcos.allocated import STATE, HeldAllocation
from ddcos.config import DataError, Datastore, Segment, Selection, Tree, Writer, get
from ddcos_agent.folder import StateFolder
from ddcos_agent.northbound.configuration.allocations import allocated_ports
from ddcos_agent.northbound.configuration.ports import INTERFACE_LIST
from ddcos_agent.northbound.configuration.routes import TENANTS
from ddcos_agent.northbound.state.trees import keyed, present

_PORT_TENANT = "ddcos-tenant:tenant"


class BoxAllocations:
    def __init__(self, folder: StateFolder, store: Datastore) -> None:
        self._folder = folder
        self._store = store
        self._turn = asyncio.Lock()
        self.held = folder.read_allocations()

    def serve(self, program: Callable[[tuple[HeldAllocation, ...]], Awaitable[None]]) -> None:
        self._program = program
        self._store.register_rpc("ddcos-tenant:allocate", self._allocate)
        self._store.provide(STATE, self._state)
        self._store.provide(INTERFACE_LIST[:1], self._ports_in_use)
        self._store.provide((Segment(TENANTS),), self._tenants_in_use)

    async def _allocate(self, arguments: Tree, who: Writer) -> None:
        given = msgspec.convert(list(arguments.get("allocation", {}).values()), tuple[HeldAllocation, ...])
        gone = {*arguments.get("release", ()), *(each.tenant for each in given)}
        await asyncio.shield(self._change(given, gone))

    async def _change(self, given: tuple[HeldAllocation, ...], gone: set[str]) -> None:
        async with self._turn:
            held = (*(each for each in self.held if each.tenant not in gone), *given)
            owners: dict[str, str] = {}
            for each in held:
                for port in each.port:
                    if owners.setdefault(port, each.tenant) != each.tenant:
                        raise DataError("in-use", f"{port} is in {owners[port]}; release that first")
            if set(held) != set(self.held):
                try:
                    await asyncio.to_thread(
                        self._folder.write, self._folder.allocations, msgspec.json.encode(held)
                    )
                except OSError as error:
                    raise DataError("operation-failed", f"cannot save it: {error.strerror}") from None
            before, self.held = self._tenants(), held
            try:
                await self._program(held)
            finally:
                self._store.state_changed(STATE)
                self._store.state_changed((Segment(TENANTS),))
                for port in {port for port, _ in before.items() ^ self._tenants().items()}:
                    self._store.state_changed((INTERFACE_LIST[0], Segment("interface", (port,))))

    def _tenants(self) -> Mapping[str, str]:
        ports = get(self._store.running, INTERFACE_LIST, {}) if self.held else {}
        return allocated_ports({name for (name,) in ports}, self.held)

    async def _state(self, wanted: Selection) -> Tree:
        entries = (present(msgspec.structs.asdict(each)) for each in self.held)
        return present({"allocation": keyed(entries, "tenant")})

    async def _ports_in_use(self, wanted: Selection) -> Tree:
        """Reading state gives the value in use, where it is not the configured one (RFC 8342 §5.3)."""
        entries = ({"name": port, _PORT_TENANT: tenant} for port, tenant in self._tenants().items())
        return present({"interface": keyed(entries, "name")})

    async def _tenants_in_use(self, wanted: Selection) -> Tree:
        entries = (present({"name": each.tenant, "uses": each.uses}) for each in self.held)
        return present({"tenant": keyed(entries, "name")})

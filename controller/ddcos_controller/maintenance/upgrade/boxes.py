"""The controller's side of `ddcos-software`: what each box runs, and the RPCs that change it."""

import asyncio
import base64
import contextlib
import hmac
import secrets
from collections.abc import Iterable, Sequence

import msgspec
from lxml import etree
from pydantic import BaseModel

from ddcos.gnmi.client import GnmiClient
from ddcos.releases import Wheel
from ddcos.views.reading import Answers, ask, bare
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.inventory import Inventory
from ddcos_controller.maintenance.backup import SITE
from ddcos_controller.maintenance.restart.health import get_if_modelled
from ddcos_controller.maintenance.upgrade.wheels import WheelStore
from ddcos_controller.rollout.boxes import on_each
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.store import Conflict, Store
from ddcos_controller.telemetry.service import Telemetry

_NAMESPACE = "urn:ddcos:ddcos-software"
_KEY = f"{SITE}software-key"
_LOOK_S = 1


class BoxSoftware(BaseModel):
    """As `ddcos-software` has it. A box without that gives only its release."""

    release: str
    previous: str | None = None
    on_trial: bool = False
    failed_release: str | None = None
    order: str = ""
    failed_order: str = ""
    adopted: bool = False
    platform: str = ""


async def _software(_: str, client: GnmiClient) -> BoxSoftware:
    if not (found := await get_if_modelled(client, "/ddcos-software:software")):
        return BoxSoftware(release=await client.get("/ietf-system:system-state/platform/os-release"))
    return BoxSoftware.model_validate({name.replace("-", "_"): value for name, value in bare(found).items()})


class Installer:
    def __init__(
        self, store: Store, inventory: Inventory, southbound: Southbound, leadership: Leadership
    ) -> None:
        self.wheels = WheelStore(store)
        self._store = store
        self._inventory = inventory
        self._southbound = southbound
        self._leadership = leadership

    async def read(self, names: Iterable[str]) -> Answers[BoxSoftware]:
        return await ask(self._southbound.new_gnmi, names, _software)

    async def keep_adopting(self, telemetry: Telemetry) -> None:
        """The leader's task. A box that was not provisioned obeys the first token, so ours comes at once."""
        seen: dict[str, object] = {}
        while True:
            await asyncio.sleep(_LOOK_S)
            boxes = self._inventory.boxes
            now = {
                name: (boxes[name].host_key, state.about.os_release)
                for name, state in telemetry.view.live.items()
                if name in boxes
            }
            read = await ask(
                telemetry.connect, [name for name in now if seen.get(name) != now[name]], _software
            )
            free = [name for name, box in read.found.items() if box.platform and not box.adopted]
            _, errors = await on_each(free, self.adopt)
            seen |= {name: now[name] for name in read.found.keys() - errors.keys()}

    async def adopt(self, name: str) -> None:
        await self._call(name, "adopt")

    async def offer(self, name: str, wheels: Sequence[Wheel]) -> tuple[list[Wheel], list[str]]:
        """Those that the box needs, and the requirements that it would still lack."""
        reply = await self._call(name, "offer-release", wheel=msgspec.to_builtins(list(wheels)))
        needed = _texts(reply, "needed")
        return [wheel for wheel in wheels if wheel.file in needed], _texts(reply, "missing")

    async def send(self, name: str, wheel: Wheel) -> None:
        async for offset, data in self.wheels.parts(wheel):
            text = base64.b64encode(data).decode()
            await self._call(name, "put-wheel", digest=wheel.digest, offset=offset, data=text)

    async def prepare(self, name: str, order: str, wheels: Sequence[Wheel]) -> None:
        """The box bounds how long this takes."""
        arguments = {"order": order, "wheel": msgspec.to_builtins(list(wheels))}
        while _texts(await self._call(name, "prepare-release", **arguments), "ready") != ["true"]:
            pass

    async def begin_trial(self, name: str, order: str, timeout_s: int) -> None:
        await self._call(name, "try-release", order=order, timeout=timeout_s)

    async def end_trial(self, name: str, order: str, keep: bool) -> None:
        await self._call(name, "end-trial", order=order, keep=str(keep).lower())

    async def _call(self, name: str, rpc: str, **arguments: object) -> etree._Element:
        """Each of them may be repeated."""
        request = etree.Element(f"{{{_NAMESPACE}}}{rpc}")
        _fill(request, {"token": await self.token(self._inventory.box(name).host_key), **arguments})
        epoch = self._leadership.epoch if self._leadership.is_leader else None
        return await self._southbound.repeatable_rpc(name, etree.tostring(request, encoding="unicode"), epoch)

    async def token(self, host_key: str) -> str:
        """One for each box, so that what one box learns opens no other."""
        while not (key := await self._store.get(_KEY)):
            with contextlib.suppress(Conflict):  # another replica was first
                await self._store.transact({_KEY: secrets.token_bytes(32)}, {_KEY: 0})
        without_comment = " ".join(host_key.split()[:2])
        return hmac.digest(key.value, without_comment.encode(), "sha256").hex()


def _fill(element: etree._Element, members: dict[str, object]) -> None:
    for name, values in members.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            child = etree.SubElement(element, f"{{{_NAMESPACE}}}{name}")
            if isinstance(value, dict):
                _fill(child, value)
            else:
                child.text = str(value)


def _texts(reply: etree._Element, leaf: str) -> list[str]:
    return [each.text or "" for each in reply.iter(f"{{{_NAMESPACE}}}{leaf}")]

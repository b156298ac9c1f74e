"""`ztp user`: one user, set or removed.

If the intent has `system.users`, that is the list, and this is a small edit of it. Otherwise the user is kept
here, and given to boxes as they are provisioned; the intent takes it over by naming it.
"""

import asyncio
from collections.abc import Container, Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel, Field

from ddcos.base.errors import BadInput, Refused
from ddcos.config import diff, get
from ddcos.fabric.intent.system import MAX_USERS
from ddcos.gnmi.client import GnmiClient
from ddcos.security.user_config import USERS, user_entry
from ddcos.security.users import User
from ddcos.views.reading import Answers, Connect, ask, bare
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Jobs, RunningJob
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.errors import NotFound
from ddcos_controller.intent.edits import Edited
from ddcos_controller.intent.ownership import user_entry as owned_user
from ddcos_controller.intent.revisions import Revision, Revisions
from ddcos_controller.inventory import Inventory, in_order
from ddcos_controller.maintenance.backup import SITE
from ddcos_controller.provisioning.registry import Registry
from ddcos_controller.rollout.boxes import BoxOps, on_each
from ddcos_controller.rollout.changes import ChangeQueue
from ddcos_controller.rollout.logins import LOGIN
from ddcos_controller.rollout.outcome import Options
from ddcos_controller.rollout.secrets import SecretChanges
from ddcos_controller.rollout.transaction import Rollouts
from ddcos_controller.store import Store

_OWED = f"{SITE}owed-users"
"""For each box, the names of the users that it may still have as they were."""
_RETRY_S = 2
_EVERY_BOX = Options(allow_unreachable=True)
"""A box that is away must not keep a leaver on the others."""
_SYSTEM = USERS[0].name


class UserSync(BaseModel):
    in_intent: bool = False
    changed: list[str] = Field(default=[], description="Boxes that had the user.")
    waiting: list[str] = Field(default=[], description="Boxes that will be changed as soon as they can be.")


class _Order(msgspec.Struct):
    name: str
    user: User | None


class BoxUsers:
    def __init__(
        self,
        store: Store,
        registry: Registry,
        inventory: Inventory,
        leadership: Leadership,
        jobs: Jobs,
        rollouts: Rollouts,
        boxes: BoxOps,
        connect: Connect,
        revisions: Revisions,
        changes: ChangeQueue,
        secrets: SecretChanges,
    ) -> None:
        self._revisions = revisions
        self._changes = changes
        self._secrets = secrets
        self._store = store
        self._registry = registry
        self._inventory = inventory
        self._leadership = leadership
        self._jobs = jobs
        self._rollouts = rollouts
        self._boxes = boxes
        self._connect = connect
        self._turn = asyncio.Lock()
        jobs.register("user", self._run)

    async def set(self, caller: Caller, name: str, user: User | None, dry_run: bool) -> UserSync:
        """None removes the user."""
        async with self._registry.editing():
            known = [each.name for each in self._registry.settings.users]
        if name == LOGIN or (
            not user and any(box.username == name for box in self._inventory.boxes.values())
        ):
            raise BadInput(f"the user '{name}' is the controller's own login on boxes; choose another name")
        listed, is_login = self._listed(), any(box.username == name for box in self._inventory.boxes.values())
        if name in listed or (user and listed and not is_login):
            return await self._edit_intent(caller, name, user, dry_run)
        if user and name not in known and len(known) >= MAX_USERS:
            raise Refused(f"boxes get at most {MAX_USERS} users; remove one first")
        if dry_run or not (user or name in known):
            seen = await self._names_on(self._inventory.boxes if name in known or not user else ())
            holders = [box for box, names in seen.found.items() if name in names]
            if not (user or name in known or holders or seen.missing):
                raise NotFound(f"no box has or gets a user '{name}'; see 'ddcos ztp settings'")
            if dry_run:
                return UserSync(changed=in_order(holders), waiting=in_order(seen.missing))
        summary = f"{'set' if user else 'remove'} the user {name} of boxes"
        job = await self._jobs.submit(caller, "user", summary, msgspec.to_builtins(_Order(name, user)))
        return UserSync.model_validate(await self._jobs.result(job))

    def _listed(self) -> list[str]:
        current = self._revisions.current
        return [user.name for user in current.intent.system.users] if current else []

    async def _edit_intent(self, caller: Caller, name: str, user: User | None, dry_run: bool) -> UserSync:
        entry: dict[str, Any] = {"name": name}
        if user:
            keys = user_entry(user).get("authorized-key", {}).values()
            entry |= {"role": str(user.role), "ssh-keys": [f"{k['algorithm']} {k['key-data']}" for k in keys]}
            entry |= {"secret": f"user.{name}"} if user.password_hash else {}

        def change(now: Revision) -> Edited:
            system = now.intent.system.document()
            users = {each["name"]: each for each in system.get("users", ())} | {name: entry}
            system["users"] = [each for key, each in users.items() if user or key != name]
            return Edited(now.document | {"system": system}, [owned_user(name)] if user else [])

        if dry_run:
            return UserSync(in_intent=True, changed=in_order((await self._changes.latest()).plan.boxes))
        if user and user.password_hash:
            await self._jobs.result(
                await self._secrets.submit(caller, entry["secret"], user.password_hash, _EVERY_BOX)
            )
        await self._forget({name})
        await self._changes.edit(caller, f"{'set' if user else 'remove'} user {name}", change, _EVERY_BOX)
        boxes, behind = (await self._changes.latest()).plan.boxes, self._revisions.state.lagging
        return UserSync(in_intent=True, changed=in_order(boxes.keys() - behind), waiting=in_order(behind))

    async def _forget(self, names: Container[str]) -> None:
        """Those that the intent has taken over. New boxes would otherwise get one that it later drops."""
        if any(user.name in names for user in self._registry.settings.users):
            async with self._registry.editing():
                settings = self._registry.settings
                left = tuple(user for user in settings.users if user.name not in names)
                await self._registry.write(settings=replace(settings, users=left))

    async def _run(self, job: RunningJob) -> dict[str, Any]:
        order, registry = msgspec.convert(job.params, _Order), self._registry
        async with self._turn:
            async with registry.editing():
                owed, users = await self._owed(), registry.settings.users
                others = tuple(each for each in users if each.name != order.name)
                # A new user is for new boxes: a running one may have a user of its own by that name.
                if order.user is None or (others != users and order.user not in users):
                    owed |= {box: sorted({*owed.get(box, ()), order.name}) for box in registry.holders()}
                await registry.write(
                    {_OWED: msgspec.json.encode(owed), **audited(job.caller, job.summary)},
                    settings=replace(
                        registry.settings,
                        users=(*others, order.user) if order.user else others,
                        withheld=tuple(name for name in registry.settings.withheld if name != order.name),
                    ),
                )
            return (await self._settle(owed)).model_dump()

    async def withhold_revived(self) -> list[str]:
        """After a restore: gives new boxes only the users that some box still has. Returns the others."""
        held = {
            name for names in (await self._names_on(self._inventory.boxes)).found.values() for name in names
        }
        async with self._registry.editing():
            settings = self._registry.settings
            absent = [user.name for user in settings.users if self._inventory.boxes and user.name not in held]
            if absent:
                await self._registry.write(settings=replace(settings, withheld=tuple(absent)))
        return absent

    async def keep_settling(self) -> None:
        """The leader's task, for boxes that were away or busy."""
        while True:
            await asyncio.sleep(_RETRY_S)
            async with self._turn:
                await self._forget(self._listed())
                # A box refuses every other change while one waits for confirmation.
                if not self._rollouts.status().pending:
                    await self._settle(await self._owed())

    async def _owed(self) -> dict[str, list[str]]:
        entry = await self._store.get(_OWED)
        return msgspec.json.decode(entry.value, type=dict[str, list[str]]) if entry else {}

    async def _names_on(self, boxes: Iterable[str]) -> Answers[list[str]]:
        async def names(_: str, client: GnmiClient) -> list[str]:
            found = await client.get(f"/{_SYSTEM}/authentication", data_type="config")
            return [bare(user)["name"] for user in bare(found or {}).get("user", ())]

        return await ask(self._connect, boxes, names)

    async def _settle(self, owed: Mapping[str, list[str]]) -> UserSync:
        seen = await self._names_on(box for box in owed if box in self._inventory.boxes)
        holders = [box for box, names in seen.found.items() if set(names) & set(owed[box])]
        refusing: Mapping[str, object] = {}
        if holders:
            async with self._rollouts.turn:
                _, refusing = await on_each(holders, lambda box: self._change(box, owed[box]))
        left = {box: names for box, names in owed.items() if box not in seen.found or box in refusing}
        if left != owed:
            await self._leadership.write({_OWED: msgspec.json.encode(left)})
        waiting = left.keys() & self._registry.holders().keys()
        return UserSync(changed=in_order(set(holders) - left.keys()), waiting=in_order(waiting))

    async def _change(self, box: str, names: list[str]) -> None:
        driver, given = self._boxes.driver, {user.name: user for user in self._registry.settings.users}
        login = entry.username if (entry := self._inventory.boxes.get(box)) else LOGIN
        names = [name for name in names if name not in self._listed()]
        async with self._boxes.turns[box]:
            old = get(await driver.read(box, {_SYSTEM: {}}), USERS, {})
            new = {
                (name,): user_entry(given[name]) if name in names and name != login else user
                for (name,), user in old.items()
                if name in given or name not in names or name == login
            }
            before, after = ({_SYSTEM: {"authentication": {"user": users}}} for users in (old, new))
            if changes := diff(self._boxes.schema, before, after):
                await driver.stage(box, changes)
                await driver.commit(box, None)

"""Setting and removing secrets. A new value of one that the intent names is rolled out as a revision."""

import asyncio
from datetime import UTC, datetime
from typing import Any

import msgspec
from pydantic import BaseModel, Field

from ddcos.base.errors import Refused
from ddcos.fabric.intent.secrets import named_secrets
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.cluster.jobs import Job, Jobs, RunningJob
from ddcos_controller.cluster.leadership import Leadership
from ddcos_controller.errors import NotFound
from ddcos_controller.intent.revisions import Revision, Revisions
from ddcos_controller.intent.secrets import Secret, SecretRecord, new_secret
from ddcos_controller.rollout.outcome import Options, Outcome
from ddcos_controller.rollout.transaction import Rollouts
from ddcos_controller.store.base import batches

MAX_SECRETS = 1000


class SecretInfo(BaseModel):
    name: str
    time: datetime = Field(description="When its value was set.")
    user: str
    used_by: str | None = Field(description="The first key of the intent that names it.")


class SecretChange(BaseModel):
    name: str
    dry_run: bool
    rollout: Outcome | None = Field(default=None, description="Null unless the intent names the secret.")


class _Order(msgspec.Struct):
    name: str
    secret: Secret | None
    """None removes it."""
    options: dict[str, Any]


class SecretChanges:
    def __init__(self, leadership: Leadership, revisions: Revisions, jobs: Jobs, rollouts: Rollouts) -> None:
        self._leadership = leadership
        self._revisions = revisions
        self._store = revisions.secrets
        self._jobs = jobs
        self._rollouts = rollouts
        jobs.register("secret", self._run)

    async def listing(self) -> list[SecretInfo]:
        named = named_secrets(running.intent) if (running := self._revisions.running) else {}
        return [
            SecretInfo(name=name, time=record.time, user=record.user, used_by=named.get(name))
            for name, record in sorted((await self._store.records()).items())
        ]

    async def submit(self, caller: Caller, name: str, value: str | None, options: Options) -> Job:
        """With no value, it removes the secret."""
        secret = None if value is None else await asyncio.to_thread(new_secret, value)
        summary = f"{'set' if secret else 'remove'} secret {name}" + " (dry run)" * options.dry_run
        order = _Order(name, secret, options.model_dump())
        return await self._jobs.submit(caller, "secret", summary, msgspec.to_builtins(order))

    async def _run(self, job: RunningJob) -> dict[str, Any]:
        order = msgspec.convert(job.params, _Order)
        options, outcome = Options.model_validate(order.options), None
        async with self._rollouts.turn:
            await self._rollouts.expire()
            if order.secret:
                outcome = await self._set(job, order.name, order.secret, options)
            else:
                await self._remove(job, order.name, options.dry_run)
        return SecretChange(name=order.name, dry_run=options.dry_run, rollout=outcome).model_dump(mode="json")

    def _users(self, name: str) -> list[Revision]:
        return [
            each
            for each in (self._revisions.current, self._revisions.pending)
            if each and name in each.secrets
        ]

    async def _set(self, job: RunningJob, name: str, secret: Secret, options: Options) -> Outcome | None:
        records, users, outcome = await self._store.records(), self._users(name), None
        if name not in records and len(records) >= MAX_SECRETS:
            raise Refused(f"there are {MAX_SECRETS:,} secrets already; remove those that are not used")
        if users and (pending := self._revisions.state.pending):
            raise Refused(f"revision {pending} waits for confirmation; run 'ddcos confirm' first")
        if users and users[0].secrets[name].value == secret.value:
            secret = users[0].secrets[name]
        elif not options.dry_run:
            await self._leadership.write(self._store.storing(name, secret))
        if users:
            current, edited = users[0], await self._revisions.edited(users[0])
            secrets = {**current.secrets, name: secret}
            new = Revision(self._revisions.state.latest + 1, current.plan, current.keys, edited, secrets)
            outcome = await self._rollouts.roll_out(job, new, options)
        if not options.dry_run and (name not in records or records[name].tag != secret.tag):
            record = SecretRecord(secret.tag, datetime.now(UTC), job.caller.name)
            told = {} if outcome else audited(job.caller, job.summary, "ok", "")
            await self._leadership.write({**self._store.naming(name, record), **told})
        return outcome

    async def _remove(self, job: RunningJob, name: str, dry_run: bool) -> None:
        if users := self._users(name):
            key = named_secrets(users[0].intent)[name]
            raise Refused(f"the intent names the secret {name}, at {key}; take it out of the intent first")
        if name not in await self._store.records():
            raise NotFound(f"there is no secret {name}; 'ddcos secret list' shows them")
        if not dry_run:
            for batch in batches(
                {**await self._store.erasing(name), **audited(job.caller, job.summary, "ok", "")}
            ):
                await self._leadership.write(batch)

"""`ddcos-software`: the RPCs by which a controller installs, tries and accepts a release.

Installing is running code, which no user of a box may otherwise do. So each RPC takes a token that only the
controller has. Its digest lies outside the configuration, where no admin of the box can read or replace it.
"""

import asyncio
import base64
import contextlib
import hmac
import shutil
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from ddcos.base.errors import DdcosError, Refused
from ddcos.config import DataError, Datastore, Selection, Tree, Writer
from ddcos.events import EventKind
from ddcos.releases import MAX_WHEEL_BYTES, Wheel, release_id, token_digest
from ddcos.security.files import write_private
from ddcos_agent.recorder.log import Recorder
from ddcos_agent.software import launcher
from ddcos_agent.software.installing import CannotRead, try_loading, unpack
from ddcos_agent.software.needs import installed, needs, this_platform
from ddcos_agent.software.shelf import BASE, FailedTrial, Lineup, Shelf, Trial, copy_data

_ANSWER_WITHIN_S = 2
"""The controller's other requests wait behind an RPC, so a longer job is asked about again."""
_RESTART_DELAY_S = 0.1


class Software:
    def __init__(self, shelf: Shelf, running: str, restart: Callable[[], None], recorder: Recorder) -> None:
        self._shelf = shelf
        self._running = running
        self._restart = restart
        self._recorder = recorder
        self._preparing: tuple[str, asyncio.Task[Trial]] | None = None
        self._watchdog: asyncio.Task[None] | None = None
        self._choice = self._reconciled(shelf.load())

    def _reconciled(self, choice: Lineup | None) -> Lineup:
        """The record, unless the launcher has had to pass over it."""
        is_base = self._running == BASE
        if choice is None or (is_base and choice.base_version != version("ddcos")):
            return Lineup(version("ddcos"))
        if (trial := choice.trial) and not (trial.begun and trial.release == self._running):
            choice = replace(choice, trial=None, failure=FailedTrial(trial.release, trial.order))
        return choice if choice.trial or choice.current == self._running else Lineup(choice.base_version)

    def serve(self, store: Datastore) -> None:
        """Called once the box runs its configuration."""
        store.provide("/ddcos-software:software", self._state)
        store.register_rpc("ddcos-software:adopt", self._adopt)
        for name, handler in {
            "offer-release": self._offer,
            "put-wheel": self._put,
            "prepare-release": self._prepare,
            "try-release": self._try,
            "end-trial": self._end_trial,
        }.items():
            store.register_rpc(f"ddcos-software:{name}", partial(self._guarded, handler))
        if trial := self._choice.trial:
            self._watchdog = asyncio.create_task(launcher.hold_off_alarm(trial.timeout_s))
            self._recorder.record(
                EventKind.UPGRADE,
                "",
                f"release {self._named(trial.release)} is on trial for {trial.timeout_s} s",
            )
        elif (failure := self._choice.failure) and not failure.logged:
            failed, now = self._named(failure.release), self._named(self._running)
            self._recorder.record(
                EventKind.UPGRADE_FAILED,
                "",
                f"release {failed} was not found healthy, so the box is back on {now}",
            )
            with contextlib.suppress(OSError):
                self._save(replace(self._choice, failure=replace(failure, logged=True)))

    def stop(self) -> None:
        if self._preparing:
            self._preparing[1].cancel()
        if self._watchdog:
            self._watchdog.cancel()

    def _named(self, release: str) -> str:
        return self._choice.base_version if release == BASE else release

    def _save(self, choice: Lineup) -> None:
        self._shelf.save(choice)
        self._choice = choice

    async def _state(self, wanted: Selection) -> Tree:
        choice = self._choice
        state = {
            "release": self._named(self._running),
            "order": choice.trial.order if choice.trial else choice.order,
            "on-trial": choice.trial is not None and choice.trial.begun,
            "previous": self._named(choice.previous) if self._shelf.has(choice.previous) else "",
            "failed-release": choice.failure and self._named(choice.failure.release),
            "failed-order": choice.failure and choice.failure.order,
            "adopted": self._shelf.token_digest.exists(),
            "platform": this_platform(),
        }
        return {name: value for name, value in state.items() if value not in ("", None)}

    async def _adopt(self, arguments: Tree, who: Writer) -> None:
        try:
            if not self._shelf.token_digest.exists():
                write_private(self._shelf.token_digest, token_digest(arguments["token"]))
        except OSError as error:
            raise DataError("resource-denied", f"cannot save the token: {error.strerror}") from None
        self._require_token(arguments)

    def _require_token(self, arguments: Tree) -> None:
        file, given = self._shelf.token_digest, token_digest(arguments["token"]).encode()
        if not (file.exists() and hmac.compare_digest(file.read_bytes(), given)):
            raise DataError(
                "access-denied",
                f"only the controller that adopted this box may install, until root removes {file}",
            )

    async def _guarded(
        self, handler: Callable[[Tree], Awaitable[Tree | None]], arguments: Tree, who: Writer
    ) -> Tree | None:
        try:
            self._require_token(arguments)
            return await handler(arguments)
        except DataError:
            raise
        except OSError as error:
            raise DataError("resource-denied", f"cannot use {self._shelf.path}: {error.strerror}") from None
        except DdcosError as error:
            raise DataError("operation-failed", str(error)) from None

    async def _offer(self, arguments: Tree) -> Tree:
        found = await asyncio.to_thread(lambda: needs(_wheels(arguments), installed(launcher.base_path())))
        answer = {"needed": [wheel.file for wheel in found.wheels], "missing": found.missing}
        return {name: values for name, values in answer.items() if values}

    async def _put(self, arguments: Tree) -> None:
        data, offset = base64.b64decode(arguments["data"]), arguments["offset"]
        if offset + len(data) > MAX_WHEEL_BYTES:
            raise Refused(f"a wheel may have at most {MAX_WHEEL_BYTES >> 20} MiB")
        file = self._shelf.incoming / arguments["digest"]
        file.parent.mkdir(exist_ok=True)
        with file.open("r+b" if offset else "wb") as opened:
            opened.seek(offset)
            opened.write(data)

    async def _prepare(self, arguments: Tree) -> Tree:
        """With no wheels, it is the previous release that is made ready."""
        if self._choice.trial:
            raise Refused(f"release {self._named(self._choice.trial.release)} is still on trial")
        wheels, order = _wheels(arguments), arguments["order"]
        if self._preparing and not self._preparing[1].done():
            await asyncio.wait([self._preparing[1]], timeout=_ANSWER_WITHIN_S)
            return {"ready": False}
        if not self._preparing or self._preparing[0] != order:
            self._preparing = order, asyncio.create_task(self._install(wheels) if wheels else self._revisit())
        if (await asyncio.wait([work := self._preparing[1]], timeout=_ANSWER_WITHIN_S))[1]:
            return {"ready": False}
        if error := work.exception():
            self._recorder.record(EventKind.UPGRADE_FAILED, "", f"a release was not installed: {error}")
            raise error
        return {"ready": True}

    async def _install(self, wheels: list[Wheel]) -> Trial:
        shelf, release, kept = self._shelf, release_id(wheels), (self._choice.current, self._choice.previous)
        try:
            await asyncio.to_thread(shelf.keep_only, *kept)
            if not shelf.has(release):
                await asyncio.to_thread(unpack, shelf, release, wheels)
            await try_loading(shelf, release, shelf.state)
        except Exception:
            await asyncio.to_thread(shelf.keep_only, *kept)
            raise
        finally:
            shutil.rmtree(shelf.incoming, ignore_errors=True)
        return Trial(release)

    async def _revisit(self) -> Trial:
        """The previous release keeps today's data if it can read that."""
        shelf, release = self._shelf, self._choice.previous
        if not shelf.has(release):
            raise Refused("it has no earlier release")
        try:
            await try_loading(shelf, release, shelf.state)
        except CannotRead:
            await try_loading(shelf, release, shelf.data_of_previous)
            return Trial(release, going_back=True, needs_old_data=True)
        return Trial(release, going_back=True)

    async def _try(self, arguments: Tree) -> None:
        order, work = self._preparing or ("", None)
        if order != arguments["order"] or not (work and work.done()) or work.exception():
            raise Refused("no release is prepared for that order")
        if not self._choice.trial:
            trial = replace(work.result(), order=order, timeout_s=arguments["timeout"])
            self._save(replace(self._choice, trial=trial, failure=None))
            asyncio.get_running_loop().call_later(_RESTART_DELAY_S, self._restart)

    async def _end_trial(self, arguments: Tree) -> None:
        choice, trial, order = self._choice, self._choice.trial, arguments["order"]
        if not (trial and trial.begun and trial.order == order):
            if arguments["keep"] and choice.order != order:
                raise Refused("its release is no longer on trial")
        elif arguments["keep"]:
            previous = "" if trial.going_back else choice.current
            left_s = signal.alarm(0)
            try:
                copy_data(self._shelf.data_before_trial, self._shelf.data_of_previous)
                self._save(Lineup(choice.base_version, trial.release, order, previous))
            except OSError:
                signal.alarm(max(left_s, 1))
                raise
            self.stop()
            self._recorder.record(
                EventKind.UPGRADE,
                "",
                f"release {self._named(trial.release)} replaces {self._named(choice.current)}",
            )
        else:
            asyncio.get_running_loop().call_later(_RESTART_DELAY_S, self._restart)


def _wheels(arguments: Tree) -> list[Wheel]:
    return msgspec.convert(list(arguments.get("wheel", {}).values()), list[Wheel])

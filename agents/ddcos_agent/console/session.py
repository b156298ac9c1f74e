"""One user's session: parses each line, checks the role, audits it, and sends what it prints."""

import asyncio
import io
import logging
import shlex
from collections.abc import Callable
from typing import Any

import typer

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.base.wording import quoted, suggest
from ddcos.cli.parsers import HELP_FLAGS, Parser
from ddcos.cli.terminal import hostnames, print_error, say, streams
from ddcos.config import Writer
from ddcos.direct.names import OwnNames
from ddcos.gnmi.local import LocalClient
from ddcos.netconf.terminal import Terminal
from ddcos_agent.console.commands import CHANGING, COMMANDS, Call
from ddcos_agent.console.service import PROTOCOL, ConsoleService, run_on
from ddcos_agent.recorder.sources import READ

MAX_LINE_CHARS = 4096
IDLE_S = 1800
LEAVING = ("exit", "quit", "logout")
_ASKING = (*HELP_FLAGS, "?")
_CHUNK_BYTES = 1 << 14

log = logging.getLogger(__name__)


class Session:
    def __init__(self, service: ConsoleService, terminal: Terminal) -> None:
        self.service = service
        self.terminal = terminal
        self.client = LocalClient(
            service.store, service.loop, Writer(terminal.user.name, PROTOCOL, host=terminal.source)
        )
        self.leaving = False

    async def read_line(self) -> bytes:
        return await run_on(self.service.loop, self.terminal.read_line())

    async def drain(self) -> None:
        await run_on(self.service.loop, self.terminal.drain())

    def write(self, data: bytes, error: bool = False) -> None:
        self.service.loop.call_soon_threadsafe(self.terminal.write, data, error)

    async def run_script(self) -> int:
        """A command on each line of the input. The first that fails ends it, as the next may rely on it."""
        rest = b""
        while not self.leaving:
            try:
                data = await asyncio.wait_for(self.read_line(), IDLE_S)
            except TimeoutError:
                return 1
            *lines, rest = (rest + (data or b"\n")).split(b"\n")
            rest = rest[: 4 * MAX_LINE_CHARS + 1]  # still too long, in any encoding
            for line in lines:
                if not self.leaving and (status := await self.run(line.decode("utf-8-sig", "replace"))):
                    return status
            self.leaving |= not data
        return 0

    async def run(self, line: str) -> int:
        out, errors, words = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO(), []
        streams.set((out, errors))
        self.terminal.interrupted, status = False, 0
        try:
            words = _split(line)
            await self._dispatch(words, out.buffer.write)
        except typer.Exit as ended:
            status = ended.exit_code
        except DdcosError as error:
            print_error(error, as_json="--json" in words)
            status = error.exit_status
        except Exception:
            log.exception("a console command failed")
            print_error(DdcosError("the command failed; the agent's journal has the cause"), False)
            status = 1
        data = out.detach().getvalue()
        for start in range(0, len(data), _CHUNK_BYTES):
            if start and self.terminal.interrupted:
                self.write(b"\n")
                break
            self.write(data[start : start + _CHUNK_BYTES])
            await self.drain()
        self.write(errors.getvalue().encode(), error=True)
        await self.drain()
        return status

    async def _dispatch(self, words: list[str], write: Callable[[bytes], object]) -> None:
        if words[:1] == ["ddcos"]:
            words = words[1:]
        if words[:1] == ["help"]:
            words = [*words[1:], "?"]
        if not words or words[0] in LEAVING:
            self.leaving = bool(words)
            return
        if words[0] in _ASKING:
            return say(_overview())
        name = next((name for name in COMMANDS if name.split()[0] == words[0]), None)
        if name is None:
            raise BadInput(
                f"there is no command {quoted(words[0])}; {suggest(words[0], [*COMMANDS, 'help'])}"
            )
        parser, length = COMMANDS[name], len(name.split())
        if any(word in _ASKING for word in words):
            return say(parser.get_help(parser.context_class(parser, info_name=name, help_option_names=[])))
        if words[:length] != name.split():
            raise BadInput(f"write '{name}'; 'help {words[0]}' says more")
        context = _parse(parser, name, words[length:])
        changes = name in CHANGING and not context.params["dry_run"]
        await self._admit(shlex.join(words), changes)
        names = await OwnNames.read(self.client)
        hostnames.set(names.known)
        context.obj = Call(self.client, names, None if self.terminal.is_tty else write)
        await parser.invoke(context)

    async def _admit(self, line: str, changes: bool) -> None:
        user = self.terminal.user

        async def judge() -> None:
            if reason := self.service.users.ended(user):
                self.leaving = True
                raise Refused(reason)
            denied = changes and not user.is_admin
            operation, result = "command" if changes else READ, "access-denied" if denied else "ok"
            self.service.record(self.terminal, operation, line, result)
            if denied:
                raise Refused(f"{user.name} has the role {user.role}; a change needs admin")

        await run_on(self.service.loop, judge())


def _split(line: str) -> list[str]:
    if len(line) > MAX_LINE_CHARS:
        raise BadInput(f"a line may have {MAX_LINE_CHARS:,} characters; use ranges")
    try:
        words = [] if line.lstrip().startswith("#") else shlex.split(line)
    except ValueError as error:
        raise BadInput(f"{str(error).lower()} in {quoted(line)}") from None
    if signs := {"|", ";", "&&", "||", ">", ">>", "<"}.intersection(words):
        raise BadInput(f"the console is no shell, and has no '{min(signs)}'; use: ssh BOX COMMAND | grep ...")
    return words


def _parse(parser: Parser, name: str, words: list[str]) -> Any:
    try:
        return parser.make_context(name, words, help_option_names=[])
    except typer.TyperException as error:
        raise BadInput(f"{error.format_message()}\n'help {name}' says more.") from None


def _overview() -> str:
    lines = [f"  {name:<16}{parser.short_help}" for name, parser in COMMANDS.items()]
    return "\n".join(["Commands:", *lines, f"  {'exit':<16}Log out.", "", "'help COMMAND' says more."])

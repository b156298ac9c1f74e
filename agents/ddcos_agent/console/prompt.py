"""The interactive prompt. It has no editor, no system prompt and no suspend, so it can start no program."""

import asyncio
import codecs
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO, cast

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.data_structures import Size
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import DummyInput
from prompt_toolkit.input.typeahead import _buffer as typeahead
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle

from ddcos.base.wording import natural
from ddcos.cli.terminal import printable
from ddcos.direct.names import OwnNames
from ddcos.direct.ports import KEYS
from ddcos.events import EventKind, Severity
from ddcos_agent.console.commands import COMMANDS, SHOWN
from ddcos_agent.console.session import IDLE_S, MAX_LINE_CHARS, Session
from ddcos_agent.core.views import AlarmKind

HISTORY_LINES = 200
_VALUES: dict[str, Iterable[str]] = {
    "--severity": list(Severity),
    "--kind": sorted({*EventKind, *AlarmKind}),
    "--since": ("10m", "1h", "1d"),
    "--limit": (),
}


async def interact(session: Session) -> int:
    terminal, names = session.terminal, await OwnNames.read(session.client)
    user = terminal.user
    history = session.service.histories.setdefault(user.name, [])
    keys = _Keys(session)
    screen = Vt100_Output(cast(TextIO, _Screen(session)), lambda: Size(*terminal.size), enable_cpr=False)
    greeting = f"{names.hostname}, as {user.role}. Tab completes; 'help' lists the commands."
    session.write(f"{printable(greeting)}\n".encode())
    with create_app_session(keys, screen), contextlib.closing(keys):
        completer = _Words(names)
        prompt: PromptSession[str] = PromptSession(
            history=InMemoryHistory(history),
            completer=completer,
            complete_while_typing=False,
            complete_style=CompleteStyle.READLINE_LIKE,
            output=screen,
        )
        prompt.default_buffer.on_text_changed += _bound
        while not session.leaving:
            label = printable(f"{user.name}@{completer.names.hostname}{'#' if user.is_admin else '>'} ")
            try:
                async with asyncio.timeout(IDLE_S):
                    text = await prompt.prompt_async(label, handle_sigint=False, set_exception_handler=False)
            except KeyboardInterrupt:
                continue
            except EOFError:
                break
            except TimeoutError:
                session.write(f"Logged out after {IDLE_S // 60} idle minutes.\n".encode())
                break
            for line in filter(str.strip, text.splitlines()):  # a paste has several
                if not session.leaving:
                    history[:] = [*history, line][-HISTORY_LINES:]
                    await session.run(line)
            if not session.leaving:
                completer.names = await OwnNames.read(session.client)
    return 0


def _bound(buffer: Buffer) -> None:
    """One character is left over, so that the line is refused and not run cut short."""
    if len(buffer.text) > MAX_LINE_CHARS + 1:
        buffer.text = buffer.text.replace("\n", " ")[: MAX_LINE_CHARS + 1]


class _Words(Completer):
    def __init__(self, names: OwnNames) -> None:
        self.names = names

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        *before, word = (document.text_before_cursor + "\0").split()
        word = word.removesuffix("\0")
        for choice in self._choices(before, word):
            if choice.startswith(word):
                yield Completion(choice if choice.endswith("=") else f"{choice} ", -len(word), choice)

    def _choices(self, before: list[str], word: str) -> Iterable[str]:
        if before in ([], ["help"]):
            return [*(name.split()[0] for name in COMMANDS), "help", "exit"]
        if before == ["port"]:
            return ["set"]
        name = "port set" if before[0] == "port" else before[0]
        if name not in COMMANDS:
            return []
        if before[-1] in _VALUES:
            return _VALUES[before[-1]]
        if word.startswith("-") or name in ("status", "support-bundle"):
            return [each for param in COMMANDS[name].params for each in param.opts if each.startswith("-")]
        if before == ["show"]:
            return SHOWN
        if name == "port set" and len(before) > 2:
            return ["enabled=true", "enabled=false", *(f"{key}=" for key in KEYS if key != "enabled")]
        ports = sorted(self.names.interfaces, key=natural)
        if "drain" in name:
            return [*(port for port in ports if port.startswith("fab")), self.names.hostname]
        return [*ports, *sorted(set(self.names.hosts.values()), key=natural)]


class _Screen:
    encoding = "utf-8"

    def __init__(self, session: Session) -> None:
        self._session = session

    def write(self, text: str) -> None:
        self._session.write(text.encode(errors="replace"))

    def flush(self) -> None:
        pass


class _Keys(DummyInput):
    """Takes from the terminal only while a prompt waits and its echo drains, so a client cannot pile up."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pressed: list[KeyPress] = []
        self._parser = Vt100Parser(lambda key: self._pressed.append(key))
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._takers: list[Callable[[], None]] = []
        self._wanted = asyncio.Event()
        self._closed = False
        self._task = asyncio.create_task(self._pump())

    @property
    def closed(self) -> bool:
        return self._closed and not self._pressed

    def close(self) -> None:
        self._task.cancel()
        typeahead.pop(self.typeahead_hash(), None)

    def read_keys(self) -> list[KeyPress]:
        pressed, self._pressed = self._pressed, []
        return pressed

    def flush_keys(self) -> list[KeyPress]:
        self._parser.flush()
        return self.read_keys()

    @contextlib.contextmanager
    def attach(self, input_ready_callback: Callable[[], None]) -> Iterator[None]:
        self._takers.append(input_ready_callback)
        self._wanted.set()
        try:
            yield
        finally:
            self._takers.pop()

    async def _pump(self) -> None:
        untaken_bytes = 0
        while True:
            while not self._takers:
                self._wanted.clear()
                await self._wanted.wait()
            if self._pressed or self._closed:
                self._takers[-1]()
                await self._session.drain()
                untaken_bytes = 0
            elif data := await self._session.read_line():
                self._parser.feed(self._decode(data))
                untaken_bytes += len(data)
                self._closed = untaken_bytes > 16 * MAX_LINE_CHARS  # a paste that never ends
            else:
                self._closed = True

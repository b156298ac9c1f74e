"""The lab's end of `ddcos_lab.control.client`: runs one operation for each connection."""

import asyncio
import json
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ddcos.base.errors import DdcosError
from ddcos.security.files import write_private
from ddcos_lab.control.client import CONTROL_FILE, encode, encode_error
from ddcos_lab.state.folder import HOST

_REQUEST_BYTES = 8 << 20
_REQUEST_WAIT_S = 10
_PRESENCE_POLL_S = 0.1

_T = TypeVar("_T")

log = logging.getLogger(__name__)


class LabCaller:
    """The command that is waiting for an operation."""

    def __init__(self, write: Callable[[bytes], object], present: Callable[[], bool]) -> None:
        self._write = write
        self.present = present

    def send(self, **message: Any) -> None:
        if self.present():
            self._write(encode(**message))

    def report(self, text: str, done: int, total: int) -> None:
        self.send(progress=[text, done, total])

    async def attend(self, work: Awaitable[_T]) -> _T:
        """Awaits `work`, and cancels it if the command ends first, as on Ctrl-C."""
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                if not self.present():
                    raise DdcosError("the command has ended")
                await asyncio.wait([task], timeout=_PRESENCE_POLL_S)
            return task.result()
        finally:
            task.cancel()

    async def answer(self, work: Awaitable[Any]) -> bool:
        """Sends the outcome of `work`, and says whether it succeeded."""
        try:
            self.send(result=await work)
        except DdcosError as error:
            self._write(encode_error(error))
        except Exception as error:
            log.exception("an operation failed")
            self._write(encode_error(DdcosError(f"the lab failed with {error!r}; its lab.log has more")))
        else:
            return True
        return False


Operation = Callable[..., Awaitable[Any]]


async def listen(folder: Path, operations: Mapping[str, Operation]) -> asyncio.Server:
    token = secrets.token_hex(32)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = json.loads(await asyncio.wait_for(reader.readline(), _REQUEST_WAIT_S))
            if secrets.compare_digest(request["token"], token):
                caller = LabCaller(writer.write, lambda: not (reader.at_eof() or writer.is_closing()))
                await caller.answer(operations[request["operation"]](caller, **request["arguments"]))
        except (ValueError, KeyError, TypeError, OSError):
            log.warning("a connection to the control port sent no valid request")
        finally:
            writer.close()

    server = await asyncio.start_server(serve, HOST, 0, limit=_REQUEST_BYTES)
    port = server.sockets[0].getsockname()[1]
    write_private(folder / CONTROL_FILE, json.dumps({"host": HOST, "port": port, "token": token}))
    return server

"""A TACACS+ login (RFC 8907): authentication, then authorization of a shell, which gives the level.

tacacs-plus makes and reads the packets. Its client is not used: that spins for ever on a reply that is cut
short, and takes one reply in 256 under a wrong secret for a yes.
"""

import asyncio
import contextlib
import re
import secrets
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from tacacs_plus import flags
from tacacs_plus.authentication import (
    TACACSAuthenticationContinue,
    TACACSAuthenticationReply,
    TACACSAuthenticationStart,
)
from tacacs_plus.authorization import TACACSAuthorizationReply, TACACSAuthorizationStart
from tacacs_plus.packet import TACACSHeader, crypt

from ddcos.security.central.servers import ADMIN_LEVEL, LoginAttempt, LoginServer, LoginVerdict, NoVerdict

_VERSION = 0xC0
_HEADER_BYTES = 12
_FIXED_REPLY_BYTES = 6
_MAX_REPLY_BYTES = 1 << 16  # §4.1
_UNENCRYPTED = 0x01
_USER_LEVEL = 1
_ASCII = flags.TAC_PLUS_AUTHEN_TYPE_ASCII
_ARGUMENT = re.compile(r"([^=*]*)([=*]?)(.*)", re.DOTALL)
_GARBLED = "its reply cannot be read; it may have another secret"

_Exchange = Callable[[Any], Awaitable[Any]]


def _text(data: bytes) -> str:
    """The library takes text, and sends it as Latin-1."""
    return data.decode("latin-1")


class TacacsServer(LoginServer):
    PROTOCOL = "TACACS+"

    async def ask(self, attempt: LoginAttempt) -> LoginVerdict:
        name, origin = _text(attempt.name), {"rem_addr": attempt.source, "port": attempt.protocol}
        async with self._session(flags.TAC_PLUS_AUTHEN, TACACSAuthenticationReply) as exchange:
            reply = await exchange(TACACSAuthenticationStart(name, _ASCII, _USER_LEVEL, **origin))
            if reply.getpass:
                reply = await exchange(TACACSAuthenticationContinue(_text(attempt.password)))
        if reply.invalid:
            return LoginVerdict(refusal="wrong name or password")
        if not reply.valid:
            return LoginVerdict(refusal="it wants a second answer, which ddcos cannot ask for")
        method, shell = flags.TAC_PLUS_AUTHEN_METH_TACACSPLUS, [b"service=shell", b"cmd="]
        async with self._session(flags.TAC_PLUS_AUTHOR, TACACSAuthorizationReply) as exchange:
            reply = await exchange(
                TACACSAuthorizationStart(name, method, _USER_LEVEL, _ASCII, shell, **origin)
            )
        return _granted(reply.arguments) if reply.valid else LoginVerdict(refusal="it grants no shell")

    @contextlib.asynccontextmanager
    async def _session(self, kind: int, reply_type: Any) -> AsyncIterator[_Exchange]:
        reader, writer = await asyncio.open_connection(self.host, self.port)
        session_id, secret, sequence = secrets.randbits(32), _text(self.secret), -1

        async def exchange(request: Any) -> Any:
            nonlocal sequence
            sequence += 2
            sent = TACACSHeader(_VERSION, kind, session_id, len(request.packed), sequence)
            writer.write(sent.packed + crypt(sent, request.packed, secret))
            raw = await reader.readexactly(_HEADER_BYTES)
            header = TACACSHeader.unpacked(raw)
            if (header.type, header.session_id, header.seq_no) != (kind, session_id, sequence + 1):
                raise NoVerdict("what answers there is no TACACS+ server")
            if header.flags & _UNENCRYPTED or header.length > _MAX_REPLY_BYTES:
                raise NoVerdict(_GARBLED)
            return _read(reply_type, crypt(header, await reader.readexactly(header.length), secret))

        with contextlib.closing(writer):
            yield exchange


def _read(reply_type: Any, body: bytes) -> Any:
    try:
        reply = reply_type.unpacked(body)
        lengths = struct.unpack_from("!HH", body, 2)
    except struct.error:
        raise NoVerdict(_GARBLED) from None
    # §4.5: that its parts add up is the only sign that a reply was made with our secret.
    of_arguments = body[_FIXED_REPLY_BYTES : _FIXED_REPLY_BYTES + len(reply.arguments)]
    if _FIXED_REPLY_BYTES + sum(lengths) + len(of_arguments) + sum(of_arguments) != len(body):
        raise NoVerdict(_GARBLED)
    if reply.error:  # §4.4: as if it could not be reached
        raise NoVerdict("it reports an error of its own")
    return reply


def _granted(arguments: list[bytes]) -> LoginVerdict:
    levels = []
    for argument in arguments:
        match = _ARGUMENT.fullmatch(argument.decode("ascii", errors="replace"))
        assert match
        name, separator, value = match.groups()
        if name in ("priv-lvl", "priv_lvl") and value.isdecimal():
            levels.append(int(value))
        elif separator == "=" and name not in ("service", "cmd"):  # §6.1
            return LoginVerdict(
                refusal=f"it demands {name[:40]}, which ddcos lacks; make that optional there"
            )
    return LoginVerdict(admin=min(levels, default=_USER_LEVEL) >= ADMIN_LEVEL)

"""A TACACS+ server written from RFC 8907, which shares no code with the client."""

import asyncio
import contextlib
import hashlib
import struct

SECRET = "a shared sécret"
PASSWORD = "known only to the sérver"
USERS = {
    "alice": [b"priv-lvl=15"],
    "bob": [b"priv-lvl=1"],
    "plain": [],
    "optional": [b"priv-lvl*15", b"idletime*30"],
    "demanding": [b"priv-lvl=15", b"acl=7"],
    "noshell": None,
}
PASS, FAIL, GETPASS, ERROR = 1, 2, 5, 7


def _masked(header, body, secret):
    seed, pad, last = header[4:8] + secret.encode() + header[:1] + header[2:3], b"", b""
    while len(pad) < len(body):
        pad += (last := hashlib.md5(seed + last).digest())
    return bytes(a ^ b for a, b in zip(body, pad, strict=False))


def status(code):
    return struct.pack("!BBHH", code, 0, 0, 0)


def _authorization(body):
    user_bytes, port_bytes, address_bytes, count = body[4:8]
    rest = body[8 + count :]
    granted = USERS[rest[:user_bytes].decode()]
    if granted is None or rest[user_bytes + port_bytes + address_bytes :] != b"service=shellcmd=":
        return status(0x10)
    return struct.pack("!BBHH", PASS, len(granted), 0, 0) + bytes(map(len, granted)) + b"".join(granted)


@contextlib.asynccontextmanager
async def tacacs_double(always=None, cut_bytes=0):
    """Yields its port. It answers everything with the body `always`, and leaves off a reply's last bytes."""

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                header = await reader.readexactly(12)
                body = _masked(header, await reader.readexactly(int.from_bytes(header[8:])), SECRET)
                if always:
                    reply = always
                elif header[1] == 2:
                    reply = _authorization(body)
                elif header[2] == 1 and 8 + sum(body[4:8]) != len(body):
                    reply = status(ERROR)
                elif header[2] == 1:
                    name, reply = body[8 : 8 + body[4]].decode(), status(GETPASS)
                else:
                    reply = status(PASS if name in USERS and body[5:] == PASSWORD.encode() else FAIL)
                answer = header[:2] + bytes([header[2] + 1, 0]) + header[4:8] + len(reply).to_bytes(4)
                writer.write(answer + _masked(answer, reply, SECRET)[: len(reply) - cut_bytes])
                if cut_bytes:
                    return

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        yield server.sockets[0].getsockname()[1]

"""A RADIUS login (RFC 2865) by PAP. pyrad makes and checks the packets."""

import asyncio
import re
import socket
from typing import Any

from pyrad import packet

from ddcos.security.central.servers import ADMIN_LEVEL, LoginAttempt, LoginServer, LoginVerdict

MAX_PASSWORD_BYTES = 128
_USER_NAME, _USER_PASSWORD, _SERVICE_TYPE, _VENDOR_SPECIFIC = 1, 2, 6, 26
_CALLING_STATION, _NAS_IDENTIFIER, _NAS_PORT_TYPE, _VIRTUAL = 31, 32, 61, 5
_MANAGEMENT_PRIVILEGE_LEVEL = 136  # RFC 5607 §6.4
_LOGIN, _ADMINISTRATIVE, _NAS_PROMPT, _FRAMED_MANAGEMENT = 1, 6, 7, 18
_CISCO_LEVEL = re.compile(rb"\0\0\0\x09\x01.shell:priv-lvl[=*]([0-9]{1,2})", re.DOTALL)
"""A Cisco-AVPair, which is how most sites' servers already give a level."""


class RadiusServer(LoginServer):
    PROTOCOL = "RADIUS"

    async def ask(self, attempt: LoginAttempt) -> LoginVerdict:
        if len(attempt.password) > MAX_PASSWORD_BYTES:
            return LoginVerdict(refusal=f"RADIUS carries no password of more than {MAX_PASSWORD_BYTES} bytes")
        request = packet.AuthPacket(secret=self.secret)
        request[_USER_NAME] = [attempt.name]
        request[_USER_PASSWORD] = [request.PwCrypt(attempt.password)]
        request[_NAS_IDENTIFIER] = [socket.gethostname().encode()]
        request[_NAS_PORT_TYPE] = [_VIRTUAL.to_bytes(4)]
        request[_CALLING_STATION] = [attempt.source.encode() or b"unknown"]
        request.add_message_authenticator()
        loop = asyncio.get_running_loop()
        family, kind, _, _, address = (await loop.getaddrinfo(self.host, self.port, type=socket.SOCK_DGRAM))[
            0
        ]
        with socket.socket(family, kind) as connection:
            connection.setblocking(False)
            connection.connect(address)
            await loop.sock_sendall(connection, request.RequestPacket())
            while True:  # RFC 2865 §3: what is not the server's reply is dropped in silence
                try:
                    reply = request.CreateReply(packet=await loop.sock_recv(connection, 4096))
                except packet.PacketError:
                    continue
                # Debian 12's FreeRADIUS sends no Message-Authenticator, so none is demanded. pyrad checks one
                # that is there, and drops the Proxy-State in which CVE-2024-3596 hides its collision.
                if request.VerifyReply(reply):
                    return _verdict(reply)


def _verdict(reply: Any) -> LoginVerdict:
    if reply.code == packet.AccessChallenge:  # RFC 2865 §4.4: a client that cannot answer takes it as a no
        return LoginVerdict(refusal="it wants a second answer, which ddcos cannot ask for")
    if reply.code != packet.AccessAccept:
        return LoginVerdict(refusal="wrong name or password")
    services = set(map(int.from_bytes, reply.get(_SERVICE_TYPE, ())))
    if others := services - {_LOGIN, _ADMINISTRATIVE, _NAS_PROMPT, _FRAMED_MANAGEMENT}:  # RFC 2865 §5.6
        return LoginVerdict(refusal=f"it grants Service-Type {min(others)}, which is not a login")
    levels = list(map(int.from_bytes, reply.get(_MANAGEMENT_PRIVILEGE_LEVEL, ())))
    levels += [int(m[1]) for each in reply.get(_VENDOR_SPECIFIC, ()) if (m := _CISCO_LEVEL.fullmatch(each))]
    return LoginVerdict(admin=min(levels) >= ADMIN_LEVEL if levels else services == {_ADMINISTRATIVE})

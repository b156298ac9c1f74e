"""Sees which certificate a TLS server shows, valid or not. What it sees is a hint, never a proof."""

import asyncio
import ssl
from functools import cache

from ddcos.security.certificates import Certificate

_TIMEOUT_S = 10


@cache
def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    return context


async def shown_certificates(host: str, port: int) -> list[Certificate]:
    """Leaves before its last message: a server that wants a client certificate would log a failure."""
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = _context().wrap_bio(incoming, outgoing)
    async with asyncio.timeout(_TIMEOUT_S):
        reader, writer = await asyncio.open_connection(host, port)
        try:
            while True:
                try:
                    tls.do_handshake()
                except ssl.SSLWantReadError:
                    writer.write(outgoing.read())
                    if not (received := await reader.read(1 << 16)):
                        raise ConnectionResetError from None
                    incoming.write(received)
                else:
                    # Public from Python 3.13 on.
                    chain = tls._sslobj.get_unverified_chain()  # type: ignore[attr-defined]
                    return Certificate.all_in("".join(each.public_bytes() for each in chain or ()))
        finally:
            writer.close()

"""Where a remote chip is, and how each end knows the other.

A unix socket is guarded by its file's permissions. TCP carries TLS, and each end holds the other's own
certificate. No CA is trusted, because the fabric's CA also signs for users, who must not reach a chip.
"""

import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from ddcos.base.errors import BadInput
from ddcos.security.certificates import NO_CHECK_TIME

_FORMS = "write unix:///PATH or tcp://HOST:PORT?cert=FILE&key=FILE&peer-cert=FILE"


@dataclass(frozen=True, slots=True)
class RemoteAddress:
    place: str
    """A host, or the path of a unix socket."""
    port: int | None = None
    tls: ssl.SSLContext | None = None
    peers: tuple[bytes, ...] = ()
    """The certificates, in DER, that the far end may show."""

    def __str__(self) -> str:
        return self.place if self.port is None else f"{self.place}:{self.port}"

    @classmethod
    def parse(cls, url: str, serving: bool) -> "RemoteAddress":
        try:
            parts = urlsplit(url)
            port, path = parts.port, unquote(parts.path)
        except ValueError as error:
            raise BadInput(f"the chip URL {url!r} is malformed ({error}); {_FORMS}") from error
        # A zero would name an abstract socket, which has no permissions.
        if parts.scheme == "unix" and path and "\0" not in path and not parts.netloc:
            if parts.query:
                raise BadInput(f"the chip URL {url!r} takes no options; remove all from the '?' on")
            return cls(path)
        if parts.scheme != "tcp" or not parts.hostname or port is None:
            raise BadInput(f"the chip URL {url!r} names no socket; {_FORMS}")
        files = {name: unquote(file) for name, _, file in (o.partition("=") for o in parts.query.split("&"))}
        if files.keys() != {"cert", "key", "peer-cert"}:
            raise BadInput(f"the chip URL {url!r} must name three files for TLS; {_FORMS}")
        return cls(parts.hostname, port, *_tls(files["cert"], files["key"], files["peer-cert"], serving))


def _tls(own: str, key: str, peer: str, serving: bool) -> tuple[ssl.SSLContext, tuple[bytes, ...]]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serving else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    # A wrong clock must not part an agent from its chip.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | NO_CHECK_TIME
    what = peer
    try:
        certificates = x509.load_pem_x509_certificates(Path(peer).read_bytes())
        peers = tuple(each.public_bytes(Encoding.DER) for each in certificates)
        context.load_verify_locations(cadata=b"".join(peers))
        what = f"{own} with {key}"
        context.load_cert_chain(own, key, password="")
    except (ssl.SSLError, ValueError):
        advice = "give certificates in PEM, and this end's own key with no passphrase"
        raise BadInput(f"cannot use {what} for the chip's TLS; {advice}") from None
    except OSError as error:
        raise BadInput(f"cannot read {what} for the chip's TLS: {error.strerror}") from None
    return context, peers

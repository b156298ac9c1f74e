"""Where a remote chip is, and the secret that opens it."""

from codecs import BOM_UTF8
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from ddcos.errors import BadInput

MIN_SECRET_BYTES = 16
MAX_SECRET_BYTES = 4096

_FORMS = "write unix:///PATH?secret-file=FILE or tcp://HOST:PORT?secret-file=FILE"


@dataclass(frozen=True, slots=True)
class Address:
    place: str
    """A host, or the path of a unix socket."""
    port: int | None
    """None for a unix socket."""
    secret: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.place if self.port is None else f"{self.place}:{self.port}"

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError as error:
            raise BadInput(f"the chip URL {url!r} is malformed ({error}); {_FORMS}") from error
        if parts.scheme == "unix" and parts.path and not parts.netloc:
            place = unquote(parts.path)
        elif parts.scheme == "tcp" and parts.hostname and port is not None:
            place = parts.hostname
        else:
            raise BadInput(f"the chip URL {url!r} names no socket; {_FORMS}")
        key, _, secret_file = parts.query.partition("=")
        if key != "secret-file" or not secret_file:
            raise BadInput(f"the chip URL {url!r} names no secret; {_FORMS}")
        return cls(place, port, _read_secret(unquote(secret_file)))


def _read_secret(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_SECRET_BYTES + 1)
    except OSError as error:
        reason = f"cannot read the chip's secret from {path}: {error.strerror}"
        raise BadInput(f"{reason}; give both ends a file with the same secret") from error
    secret = content.removeprefix(BOM_UTF8).strip()
    if len(secret) < MIN_SECRET_BYTES or len(content) > MAX_SECRET_BYTES:
        reason = f"the secret in {path} must have {MIN_SECRET_BYTES} to {MAX_SECRET_BYTES} bytes"
        raise BadInput(f"{reason}; make one with `openssl rand -hex 32`")
    return secret

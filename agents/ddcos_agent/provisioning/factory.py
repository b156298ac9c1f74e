"""What a box has when it leaves the factory: a device certificate, its key, and whom to trust."""

import ssl
from pathlib import Path

from ddcos.base.errors import BadInput
from ddcos.security.certificates import NO_CHECK_TIME
from ddcos.security.files import write_private
from ddcos.security.pki import Credential

_CERTIFICATE, _KEY, _ANCHOR = "device.crt", "device.key", "controller-ca.crt"


def install_factory(folder: Path, device: Credential, anchor: bytes) -> None:
    write_private(folder / _ANCHOR, anchor)
    device.save(folder / _CERTIFICATE, folder / _KEY)


def has_factory(folder: Path) -> bool:
    return (folder / _CERTIFICATE).exists()


def factory_tls(folder: Path) -> ssl.SSLContext:
    """Trusts the anchor and nothing else, and offers the device certificate.

    Dates are not checked, since nobody has set a blank box's clock (as in RFC 8995 §2.6.1).
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= NO_CHECK_TIME
    try:
        context.load_verify_locations(folder / _ANCHOR)
        context.load_cert_chain(folder / _CERTIFICATE, folder / _KEY, password="")
    except OSError as error:
        raise BadInput(
            f"cannot use the factory material in {folder}: {error.strerror}; "
            f"it needs {_CERTIFICATE}, {_KEY} and {_ANCHOR}, in PEM"
        ) from None
    return context

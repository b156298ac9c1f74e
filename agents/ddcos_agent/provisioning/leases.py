"""Finds the controller's URLs in the lease file of ISC's dhclient."""

import contextlib
import re
from pathlib import Path

from ddcos.base.errors import BadInput, DdcosError
from ddcos.ztp.dhcp import checked_url, decode_redirect

_LEASE = re.compile(r"^lease \{$(.*?)^\}", re.MULTILINE | re.DOTALL)
_STATEMENT = re.compile(r"^\s*(?:option )?([\w.-]+) (.*);$", re.MULTILINE)
_HEX = re.compile(r"[0-9a-f]{1,2}(:[0-9a-f]{1,2})*")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")


def urls_in_lease(path: Path) -> list[str]:
    """Those of option 143, then that of option 67. Raises when there is none yet."""
    try:
        leases = _LEASE.findall(path.read_text(errors="replace"))
    except FileNotFoundError:
        leases = []
    except OSError as error:
        raise BadInput(f"cannot read the DHCP lease in {path}: {error.strerror}") from None
    if not leases:
        raise DdcosError(f"a DHCP lease in {path}; check the management cable and the DHCP server")
    options = {name: _value(text) for name, text in _STATEMENT.findall(leases[-1])}
    offered = decode_redirect(options.get("sztp-redirect") or options.get("unknown-143", b""))
    # Some servers put option 67 in the message's file field instead, and some end it with a NUL.
    files = (options.get(name, b"") for name in ("bootfile-name", "filename"))
    offered += [file.rstrip(b"\0").decode(errors="replace") for file in files]
    urls = []
    for url in offered:
        with contextlib.suppress(BadInput):
            urls.append(checked_url(url))
    if not urls:
        raise DdcosError(f"an https URL in option 143 or 67 of {path}; see 'ddcos ztp dhcp --help'")
    return list(dict.fromkeys(urls))


def _value(text: str) -> bytes:
    """dhclient writes an option as hexadecimal bytes, or quoted with octal escapes."""
    if _HEX.fullmatch(text):
        return bytes(int(part, 16) for part in text.split(":"))
    quoted = text.removeprefix('"').removesuffix('"').encode()
    return _ESCAPE.sub(lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1], quoted)

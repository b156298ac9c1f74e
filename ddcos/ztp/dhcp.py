"""The controller's URLs in DHCP options. DHCP is not trusted: it only says where to try."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted

USER_CLASS = "ddcos-ZTP"
"""What a blank box sends as option 77."""

MAX_OPTION_BYTES = 255
_URL = re.compile(r"https://([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?/?")


def checked_url(text: str) -> str:
    try:
        if _URL.fullmatch(text) and urlsplit(text).port != 0:
            return text.removesuffix("/")
    except ValueError:
        pass
    raise BadInput(f"{quoted(text)} is not a provisioning URL; write https://HOST:PORT, with no path")


def encode_redirect(urls: Sequence[str]) -> bytes:
    """Option 143: each URI after its length in two bytes (RFC 8572 §8.3)."""
    if sum(2 + len(url) for url in urls) > MAX_OPTION_BYTES:
        raise BadInput(f"a DHCP option holds {MAX_OPTION_BYTES} bytes; give fewer or shorter URLs")
    return b"".join(len(url).to_bytes(2) + url.encode() for url in urls)


def decode_redirect(option: bytes) -> list[str]:
    """The entries that are whole."""
    urls = []
    while len(option) >= (end := 2 + int.from_bytes(option[:2])):
        urls.append(option[2:end].decode(errors="replace"))
        option = option[end:]
    return urls

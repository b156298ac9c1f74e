"""`ddcos agent`'s provisioning options, and the client that they describe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import warn
from ddcos.sdk.backends import open_chips
from ddcos.ztp.dhcp import checked_url
from ddcos_agent.provisioning.leases import urls_in_lease

if TYPE_CHECKING:
    from ddcos_agent.provisioning.client import Provisioning


@dataclass(frozen=True, slots=True)
class ZtpOptions:
    factory: Path
    lease: Path | None
    urls: tuple[str, ...]

    def client(self, folder: Path, sdk_urls: Sequence[str], host: str) -> "Provisioning":
        from ddcos_agent.provisioning.client import Provisioning  # only it needs an HTTP client

        async def find_controller() -> Sequence[str]:
            return urls_in_lease(self.lease) if self.lease else self.urls

        return Provisioning(folder, self.factory, find_controller, partial(open_chips, sdk_urls), host, warn)


def ztp_options(factory: Path | None, lease: Path | None, urls: Sequence[str]) -> ZtpOptions | None:
    if factory is None:
        if lease or urls:
            raise BadInput("provisioning needs the box's factory material; give --factory DIR")
        return None
    if bool(lease) == bool(urls):
        raise BadInput("say how to find the controller: give either --dhcp-lease FILE or --ztp-url URL")
    return ZtpOptions(factory, lease, tuple(map(checked_url, urls)))

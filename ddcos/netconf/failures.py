"""How a call of the NETCONF client fails."""

from typing import Any

from ddcos.base.errors import DdcosError


class SessionFailed(DdcosError):
    """There is no session, or it broke, so a request may or may not have been carried out."""


class SessionTimedOut(SessionFailed):
    """The server said nothing in time."""


class RpcRefused(DdcosError):
    """The server answered with an rpc-error."""

    def __init__(self, error: Any) -> None:
        text = (error.message or error.tag or "refused").strip()
        super().__init__(f"{text} (at {error.path.strip()})" if error.path else text)
        self.tag: str | None = error.tag
        self.app_tag: str | None = error.app_tag

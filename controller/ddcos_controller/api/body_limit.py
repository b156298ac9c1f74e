"""The limit on a request's size."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ddcos.releases import MAX_WHEEL_BYTES
from ddcos_controller.errors import TooLarge

MAX_BODY_BYTES = 16 << 20


class BodyLimit:
    """Counts a body as it is read, so that one sent in chunks is cut off too."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/api/v1/restore":  # it never holds its body
            return await self._app(scope, receive, send)
        limit = (
            MAX_WHEEL_BYTES if scope.get("path", "").startswith("/api/v1/upgrade/wheels/") else MAX_BODY_BYTES
        )
        declared = int(dict(scope.get("headers", ())).get(b"content-length", 0))
        received = 0

        async def counted() -> Message:
            nonlocal received
            if declared <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise TooLarge(f"the request's body is larger than {limit >> 20} MiB, the limit")

        await self._app(scope, counted, send)

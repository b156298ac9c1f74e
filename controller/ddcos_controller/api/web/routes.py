"""Serves the page's files, which hold no secret and need no token, and the page's data, which does."""

import asyncio
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated

from fastapi import FastAPI, Query, Response

from ddcos_controller.api.access import Tel, router
from ddcos_controller.api.web.congestion import Congestion, congestion, window_s
from ddcos_controller.api.web.link_map import LinkMap, link_map
from ddcos_controller.errors import NotFound

_HEADERS = {
    # Trusted Types makes the browser refuse any text that a script tries to use as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

routes = router("observe")


@routes.get("/map")
async def get_map(
    telemetry: Tel,
    after: Annotated[int | None, Query(description="Wait while this is still the `version`.")] = None,
    wait_s: Annotated[float, Query(ge=0, le=10, description="The longest wait.")] = 2,
) -> LinkMap:
    """The boxes of each pod, and every box and fabric cable that is not in service."""
    await telemetry.changed.until(lambda: telemetry.version != after, wait_s)
    return link_map(telemetry.view, telemetry.version)


@routes.get("/congestion")
async def get_congestion(telemetry: Tel) -> Congestion:
    """The host ports that were queued for or paused just now. For a past window, use `diagnose`."""
    span_s, now_s = window_s(telemetry.collector.pace), telemetry.clock.now()
    windows = await asyncio.to_thread(lambda: list(telemetry.history.windows(now_s - span_s)))
    return congestion(telemetry.view, windows, span_s)


def install(app: FastAPI) -> None:
    contents = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    @app.api_route("/web/{name}", methods=["GET", "HEAD"], include_in_schema=False)
    async def static(name: str) -> Response:
        media_type = _MEDIA_TYPES.get(PurePath(name).suffix)
        if name not in contents or media_type is None:
            raise NotFound("the web page has no such file; the page itself is at /")
        return Response(contents[name], headers=_HEADERS, media_type=media_type)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return await static("index.html")

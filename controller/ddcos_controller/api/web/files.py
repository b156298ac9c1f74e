"""Serves the page's files, which hold no secret and need no token."""

from pathlib import Path, PurePath

from fastapi import FastAPI, Response

from ddcos_controller.errors import NotFound

_HEADERS = {
    # Trusted Types makes the browser refuse any text that a script tries to use as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FOLDER = Path(__file__).with_name("static")


def install(app: FastAPI) -> None:
    contents = {
        file.relative_to(_FOLDER).as_posix(): file.read_bytes()
        for file in _FOLDER.rglob("*")
        if file.suffix in _MEDIA_TYPES
    }

    @app.api_route("/web/{name:path}", methods=["GET", "HEAD"], include_in_schema=False)
    async def static(name: str) -> Response:
        if name not in contents:
            raise NotFound("the web page has no such file; the page itself is at /")
        return Response(contents[name], headers=_HEADERS, media_type=_MEDIA_TYPES[PurePath(name).suffix])

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return await static("index.html")

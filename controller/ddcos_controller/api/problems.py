"""Every error as an RFC 9457 problem."""

from collections.abc import Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Match

from ddcos.base.errors import DdcosError
from ddcos.documents.problems import DocumentError
from ddcos_controller.api.body_limit import BodyLimit
from ddcos_controller.api.hostnames import hostnames_of
from ddcos_controller.errors import status_of

MEDIA_TYPE = "application/problem+json"
_MAX_LISTED = 10
_METHODS = ("GET", "PUT", "POST", "PATCH", "DELETE")


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    body = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail.encode(errors="replace").decode()
    )
    extra = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}.get(status, {})
    return JSONResponse(body.model_dump(), status, extra | (headers or {}), MEDIA_TYPE)


def invalid_text(error: RequestValidationError) -> str:
    """Names each field and what is wrong with it, but never its value, which may be a password."""
    return "; ".join(
        f"{_field(each['loc'])}: {each['msg'].removeprefix('Value error, ').removeprefix('Input ')}"
        for each in error.errors()[:_MAX_LISTED]
    )


def _field(location: Sequence[object]) -> str:
    """Without its first part, which says only whether it is in the body or the query."""
    return ".".join(str(part)[:60] for part in location[1:] or location)


async def _answer(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, DdcosError):
        error = error.__cause__  # FastAPI wraps whatever is raised while it reads a body
    if isinstance(error, DdcosError):
        quotes_a_file = isinstance(error, DocumentError) and error.file
        return problem(
            status_of(error), str(error) if quotes_a_file else hostnames_of(request).in_text(str(error))
        )
    if isinstance(error, RequestValidationError):
        return problem(422, invalid_text(error))
    if isinstance(error, HTTPException):
        detail = f"{request.method} {request.url.path}: {error.detail}; /openapi.json lists the routes"
        return problem(error.status_code, detail, _allowed(request) if error.status_code == 405 else None)
    return problem(500, "the controller hit an internal error; its log has the details")


def _allowed(request: Request) -> dict[str, str]:
    def served(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)

    return {"Allow": ", ".join(filter(served, _METHODS))}


def install_problems(app: FastAPI) -> None:
    for kind in (DdcosError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer)
    app.add_middleware(BodyLimit)

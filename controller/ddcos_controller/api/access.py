"""Who may call a route. A route made with `router` cannot forget the token, the role or the audit."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import TypeAdapter, ValidationError

from ddcos.base.errors import BadInput, DdcosError
from ddcos_controller.access.oidc import is_jwt
from ddcos_controller.access.roles import TokenRole, role_to_change
from ddcos_controller.access.tokens import Caller
from ddcos_controller.api.hostnames import with_hostnames
from ddcos_controller.api.problems import MEDIA_TYPE, invalid_text
from ddcos_controller.cluster.jobs import reported_by_job
from ddcos_controller.errors import Forbidden, Unauthenticated, Unavailable
from ddcos_controller.replica import Replica
from ddcos_controller.telemetry.service import Telemetry

PREFIX = "/api/v1"
_FORM = "application/x-www-form-urlencoded"
_FLAG = TypeAdapter(bool)
_bearer = HTTPBearer(auto_error=False, description="A token from `ddcos token create`, or an OIDC JWT.")
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": text,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for status, text in {
        400: "The input cannot be understood.",
        401: "No valid token.",
        403: "The token's role does not allow it.",
        404: "No such thing.",
        409: "Refused; nothing was changed.",
        412: "`If-Match` does not name the current revision.",
        413: "The body is too large.",
        422: "A parameter or field is wrong.",
        503: "The store has no quorum, or no replica leads.",
    }.items()
}


async def replica_of(request: Request) -> Replica:
    replica: Replica = request.app.state.replica
    return replica


async def authenticate(request: Request, _: Annotated[object, Depends(_bearer)] = None) -> Caller:
    if not hasattr(request.state, "caller"):
        credentials = await _bearer(request)
        if credentials is None:
            raise Unauthenticated(
                "this needs 'Authorization: Bearer TOKEN'; commands take it from DDCOS_TOKEN"
            )
        source = request.client.host if request.client else "unknown"
        replica, secret = await replica_of(request), credentials.credentials
        issuer = replica.oidc if replica.oidc and is_jwt(secret) else replica.tokens
        request.state.caller = await issuer.identify(secret, source)
    caller: Caller = request.state.caller
    return caller


async def _telemetry_of(request: Request) -> Telemetry:
    return (await replica_of(request)).telemetry


Tel = Annotated[Telemetry, Depends(_telemetry_of)]
This = Annotated[Replica, Depends(replica_of)]
Who = Annotated[Caller, Depends(authenticate)]


def require_admin(caller: Caller) -> None:
    _require_role(caller, TokenRole.ADMIN)


def _require_role(caller: Caller, needed: TokenRole) -> None:
    if not caller.role.covers(needed):
        has = f"has the role {caller.role}" if caller.role.covers(TokenRole.SCHEDULER) else "is read-only"
        raise Forbidden(f"the token '{caller.name}' {has}; this needs the role {needed}")


def _is_dry_run(request: Request) -> bool:
    """Read exactly as the route will read it."""
    try:
        return _FLAG.validate_python(request.query_params.get("dry_run"))
    except ValidationError:
        return False


def _as_json(request: Request) -> Request:
    """`curl -d` labels any body as a form, and no route takes one."""
    if request.headers.get("content-type", _FORM) != _FORM:
        return request
    headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
    request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
    return Request(request.scope, request.receive)


def _query_names(dependant: Dependant) -> set[str]:
    own = {field.alias for field in dependant.query_params}
    return own.union(*map(_query_names, dependant.dependencies))


def _refuse_unknown(request: Request, known: set[str]) -> None:
    """Otherwise `?dry-run=true`, or `?dry_run=true` where there is none, would make the change."""
    if unknown := request.query_params.keys() - known:
        takes = f"it takes {', '.join(sorted(known))}" if known else "it takes none"
        raise BadInput(f"nothing was done: this route has no parameter {min(unknown)[:60]!r}; {takes}")


class _GuardedRoute(APIRoute):
    """Checks the token before the body is read, and audits the refusals that no job has audited."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, parameters = super().get_route_handler(), _query_names(self.dependant)
        resource = self.path.removeprefix(PREFIX + "/").partition("/")[0]

        async def guarded(request: Request) -> Response:
            caller, writes = await authenticate(request), request.method not in ("GET", "HEAD", "QUERY")
            try:
                if writes:
                    dry_run = "dry_run" in parameters and _is_dry_run(request)
                    _require_role(caller, role_to_change(resource, dry_run))
                    _refuse_unknown(request, parameters)
                response = await handle(_as_json(request) if self.body_field else request)
                return await with_hostnames(request, response)
            except (DdcosError, RequestValidationError) as error:
                noteworthy = writes or isinstance(error, Forbidden)
                if noteworthy and not isinstance(error, Unavailable) and not reported_by_job(error):
                    reason = invalid_text(error) if isinstance(error, RequestValidationError) else str(error)
                    action = f"{request.method} {request.url.path.removeprefix(PREFIX + '/')}"
                    await (await replica_of(request)).audit.record(caller, action, "refused", reason)
                raise

        return guarded


def router(tag: str) -> APIRouter:
    return APIRouter(
        prefix=PREFIX,
        tags=[tag],
        dependencies=[Depends(authenticate)],
        responses=_PROBLEMS,
        route_class=_GuardedRoute,
        generate_unique_id_function=lambda route: route.name,
    )

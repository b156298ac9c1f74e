"""The controller's errors, each with the HTTP status under which it crosses the API."""

from ddcos.base.errors import BadInput, DdcosError, Refused


class Unauthenticated(Refused):
    """No token, or one that is not known."""


class Forbidden(Refused):
    """The token's role does not allow it."""


class NotFound(BadInput):
    """The request names something that does not exist."""


class Stale(Refused):
    """The request was based on a revision that is no longer the current one."""


class TooLarge(BadInput):
    """The request's body is past the limit."""


class Internal(DdcosError):
    """A job met a bug. Unlike a refusal, this does not promise that nothing was changed."""


class Unavailable(DdcosError):
    """The store or the leader cannot be reached now; the same request may work later."""


_STATUS: dict[type[DdcosError], int] = {
    BadInput: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Refused: 409,
    Stale: 412,
    TooLarge: 413,
    Internal: 500,
    Unavailable: 503,
}
_ERROR = {status: kind for kind, status in _STATUS.items()}


def status_of(error: DdcosError) -> int:
    return next((_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS), _STATUS[Refused])


def error_for(status: int, detail: str) -> DdcosError:
    return _ERROR.get(status, DdcosError)(detail)

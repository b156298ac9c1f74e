"""The one error that gNMI code raises: a gRPC status, on the server's side and on the client's."""

from grpc import StatusCode

from ddcos.base.errors import DdcosError

# Trailing metadata that carries the data layer's NETCONF error tags beside the coarser gRPC status.
TAG_KEY = "error-tag"
APP_TAG_KEY = "error-app-tag"


class GnmiError(DdcosError):
    def __init__(
        self, code: StatusCode, message: str, tag: str | None = None, app_tag: str | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.tag = tag
        self.app_tag = app_tag


def invalid(message: str) -> GnmiError:
    return GnmiError(StatusCode.INVALID_ARGUMENT, message)


def unimplemented(message: str) -> GnmiError:
    return GnmiError(StatusCode.UNIMPLEMENTED, message)


def exhausted(message: str) -> GnmiError:
    return GnmiError(StatusCode.RESOURCE_EXHAUSTED, message)

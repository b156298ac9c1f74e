"""Which gRPC status a refusal of the datastore becomes."""

from grpc import StatusCode

from ddcos.config import DataError
from ddcos.gnmi.errors import GnmiError

_STATUS_OF_TAG = {
    "access-denied": StatusCode.PERMISSION_DENIED,
    "in-use": StatusCode.FAILED_PRECONDITION,
    "lock-denied": StatusCode.FAILED_PRECONDITION,
    "operation-not-supported": StatusCode.UNIMPLEMENTED,
    "resource-denied": StatusCode.RESOURCE_EXHAUSTED,
    "rollback-failed": StatusCode.INTERNAL,
    "too-big": StatusCode.RESOURCE_EXHAUSTED,
}


def status_of(error: DataError) -> GnmiError:
    code = _STATUS_OF_TAG.get(error.tag, StatusCode.INVALID_ARGUMENT)
    if error.tag == "operation-failed" and not error.app_tag:
        # With an app-tag it is a broken constraint (RFC 7950 §15); without, the back end refused.
        code = StatusCode.ABORTED
    return GnmiError(code, str(error), error.tag, error.app_tag)

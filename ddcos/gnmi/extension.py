"""The extensions of a Set: our commit options, and master arbitration's election id."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from pygnmi.spec.v080 import gnmi_ext_pb2

from ddcos.gnmi.errors import invalid, unimplemented

EXTENSION_ID = gnmi_ext_pb2.EID_EXPERIMENTAL
MAX_EPOCH = 2**63 - 1

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]
# The range of NETCONF's confirm-timeout.
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=2**32 - 1)]


class CommitOptions(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, rename="kebab"
):
    """What a Set does besides its edits. It travels as a JSON object in one `registered_ext`."""

    validate_only: bool = False
    confirm_timeout_s: _Seconds | None = None
    persist: _Id | None = None
    confirm: _Id | None = None
    cancel: _Id | None = None
    mark: _Id | None = None
    since: _Id | None = None

    def __post_init__(self) -> None:
        if (self.confirm_timeout_s is None) != (self.persist is None):
            raise ValueError("confirm-timeout-s and persist go together")
        if sum(map(bool, (self.validate_only, self.persist, self.confirm, self.cancel, self.mark))) > 1:
            raise ValueError("give only one of validate-only, persist, confirm, cancel and mark")


def write_extensions(commit: CommitOptions | None, election_id: int | None) -> list[Any]:
    extensions = []
    if commit is not None:
        registered = {"id": EXTENSION_ID, "msg": msgspec.json.encode(commit)}
        extensions.append(gnmi_ext_pb2.Extension(registered_ext=registered))
    if election_id is not None:
        high, low = divmod(election_id, 2**64)
        arbitration = {"election_id": {"high": high, "low": low}}
        extensions.append(gnmi_ext_pb2.Extension(master_arbitration=arbitration))
    return extensions


def read_extensions(extensions: Iterable[Any]) -> tuple[CommitOptions, int | None]:
    """A Set's commit options and election id. Anything else is refused, never ignored."""
    commit: CommitOptions | None = None
    election_id: int | None = None
    for extension in extensions:
        kind = extension.WhichOneof("ext")
        if kind == "master_arbitration":
            # The arbitration specification has the last one win.
            election_id = _election_id(extension.master_arbitration)
        elif kind == "registered_ext" and extension.registered_ext.id == EXTENSION_ID:
            if commit is not None:
                raise invalid("the Set has two commit extensions; send one")
            try:
                commit = msgspec.json.decode(extension.registered_ext.msg, type=CommitOptions)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise invalid(f"registered extension {EXTENSION_ID}: {error}") from None
        else:
            raise unimplemented(f"a Set takes only master_arbitration and registered_ext {EXTENSION_ID}")
    return commit or CommitOptions(), election_id


def _election_id(arbitration: Any) -> int:
    if arbitration.role.id:
        raise unimplemented("master_arbitration has only the default role here; leave role unset")
    if not arbitration.HasField("election_id"):
        raise invalid("master_arbitration needs an election_id")
    if arbitration.election_id.high or arbitration.election_id.low > MAX_EPOCH:
        raise invalid(f"election_id must have high 0 and low at most {MAX_EPOCH}")
    return int(arbitration.election_id.low)

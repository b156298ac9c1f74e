"""A request's extensions: the standard commit, depth and master arbitration, and our own commit options."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from ddcos.gnmi.errors import invalid, unimplemented
from ddcos.gnmi.stubs import gnmi_ext_pb2

EXTENSION_ID = gnmi_ext_pb2.EID_EXPERIMENTAL
MAX_EPOCH = 2**63 - 1
MAX_ID_CHARS = 256
MAX_ROLLBACK_S = 2**32 - 1
"""The range of NETCONF's confirm-timeout."""
DEFAULT_ROLLBACK_S = 600

_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_CHARS)]
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=MAX_ROLLBACK_S)]


@dataclass(frozen=True, slots=True)
class ConfirmedCommit:
    """One step of the standard commit-confirmed extension."""

    id: str
    action: Literal["commit", "confirm", "cancel", "set_rollback_duration"] = "commit"
    rollback_s: float = DEFAULT_ROLLBACK_S

    def to_message(self) -> Any:
        seconds, nanos = divmod(round(self.rollback_s * 1e9), 10**9)
        timed = self.action in ("commit", "set_rollback_duration")
        step = {"rollback_duration": {"seconds": seconds, "nanos": nanos}} if timed else {}
        return gnmi_ext_pb2.Commit(id=self.id, **{self.action: step})


class YangCall(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A YANG RPC, which gNMI has no other way to ask for. Its output is not returned."""

    rpc: _Id
    input: dict[str, Any] = {}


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
    call: YangCall | None = None

    def __post_init__(self) -> None:
        if (self.confirm_timeout_s is None) != (self.persist is None):
            raise ValueError("confirm-timeout-s and persist go together")
        if (
            sum(
                map(bool, (self.validate_only, self.persist, self.confirm, self.cancel, self.mark, self.call))
            )
            > 1
        ):
            raise ValueError("give only one of validate-only, persist, confirm, cancel, mark and call")

    @property
    def step(self) -> ConfirmedCommit | None:
        """The step of a confirmed commit that these options ask for."""
        if self.persist and self.confirm_timeout_s:
            return ConfirmedCommit(self.persist, "commit", self.confirm_timeout_s)
        if self.confirm:
            return ConfirmedCommit(self.confirm, "confirm")
        return ConfirmedCommit(self.cancel, "cancel") if self.cancel else None


@dataclass(frozen=True, slots=True)
class SetExtensions:
    options: CommitOptions
    step: ConfirmedCommit | None
    """From the standard extension or from `options`."""
    election_id: int | None


def write_extensions(
    commit: CommitOptions | None, confirmed: ConfirmedCommit | None, election_id: int | None
) -> list[Any]:
    extensions = []
    if commit is not None:
        registered = {"id": EXTENSION_ID, "msg": msgspec.json.encode(commit)}
        extensions.append(gnmi_ext_pb2.Extension(registered_ext=registered))
    if confirmed is not None:
        extensions.append(gnmi_ext_pb2.Extension(commit=confirmed.to_message()))
    if election_id is not None:
        high, low = divmod(election_id, 2**64)
        arbitration = {"election_id": {"high": high, "low": low}}
        extensions.append(gnmi_ext_pb2.Extension(master_arbitration=arbitration))
    return extensions


def _by_kind(extensions: Iterable[Any], request: str, *taken: str) -> dict[str, Any]:
    """An extension that the request does not take is refused, never ignored."""
    found: dict[str, Any] = {}
    for extension in extensions:
        kind = extension.WhichOneof("ext")
        # A client that arbitrates may send its election id with every request, and the last one wins.
        if kind != "master_arbitration":
            if kind not in taken:
                raise unimplemented(f"{request} takes no {kind or 'empty'} extension")
            if kind == "registered_ext" and extension.registered_ext.id != EXTENSION_ID:
                raise unimplemented(f"the only registered_ext here is {EXTENSION_ID}")
            if kind in found:
                raise invalid(f"{request} has two {kind} extensions; send one")
        found[kind] = getattr(extension, kind)
    return found


def check_capabilities_extensions(extensions: Iterable[Any]) -> None:
    _by_kind(extensions, "Capabilities")


def read_depth(extensions: Iterable[Any]) -> int:
    """How many levels a Get or a Subscribe wants below each path; 0 is all."""
    found = _by_kind(extensions, "a Get or Subscribe", "depth")
    return int(found["depth"].level) if "depth" in found else 0


def read_set_extensions(extensions: Iterable[Any]) -> SetExtensions:
    found = _by_kind(extensions, "a Set", "commit", "registered_ext")
    options = _options(found["registered_ext"].msg) if "registered_ext" in found else CommitOptions()
    step = options.step
    if "commit" in found:
        if options != CommitOptions(since=options.since):
            raise invalid(f"beside the commit extension, registered_ext {EXTENSION_ID} may hold only since")
        step = _step(found["commit"])
    arbitration = found.get("master_arbitration")
    return SetExtensions(options, step, None if arbitration is None else _election_id(arbitration))


def _options(encoded: bytes) -> CommitOptions:
    try:
        return msgspec.json.decode(encoded, type=CommitOptions)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise invalid(f"registered extension {EXTENSION_ID}: {error}") from None


def _step(commit: Any) -> ConfirmedCommit:
    if not 0 < len(commit.id) <= MAX_ID_CHARS:
        raise invalid(f"the commit extension needs an id of 1 to {MAX_ID_CHARS} characters")
    action = commit.WhichOneof("action")
    if action is None:
        raise invalid(
            "the commit extension needs an action: commit, confirm, cancel or set_rollback_duration"
        )
    if action in ("confirm", "cancel"):
        return ConfirmedCommit(commit.id, action)
    duration = getattr(commit, action).rollback_duration
    rollback_s = duration.seconds + duration.nanos / 1e9
    if action == "commit" and not rollback_s:  # gnmic's default for --rollback-duration is 0
        rollback_s = DEFAULT_ROLLBACK_S
    if not 0 < rollback_s <= MAX_ROLLBACK_S:
        raise invalid(f"rollback_duration must be above 0 and at most {MAX_ROLLBACK_S} s")
    return ConfirmedCommit(commit.id, action, rollback_s)


def _election_id(arbitration: Any) -> int:
    if arbitration.role.id:
        raise unimplemented("master_arbitration has only the default role here; leave role unset")
    if not arbitration.HasField("election_id"):
        raise invalid("master_arbitration needs an election_id")
    if arbitration.election_id.high or arbitration.election_id.low > MAX_EPOCH:
        raise invalid(f"election_id must have high 0 and low at most {MAX_EPOCH}")
    return int(arbitration.election_id.low)

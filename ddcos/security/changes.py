"""Turns what a datastore does, for any protocol, into audit entries that hold no secret."""

from collections.abc import Callable

from ddcos.config import (
    Commit,
    ConfirmEvent,
    DataError,
    Datastore,
    NodeChange,
    NodeKind,
    Refusal,
    Schema,
    Writer,
    format_path,
)
from ddcos.security.audit import AuditLog

MAX_LISTED_CHANGES = 12
_MAX_VALUE_CHARS = 80


def audit_changes(store: Datastore, audit: AuditLog) -> Callable[[], None]:
    """Records changes of running, confirmed commits and refusals, until the result is called."""

    def heard(event: object) -> None:
        result = "ok"
        if isinstance(event, Commit):
            listed = [_describe(store.schema, change) for change in event.changes[:MAX_LISTED_CHANGES]]
            if len(event.changes) > len(listed):
                listed.insert(0, f"{len(event.changes):,} changes, among them")
            operation, detail = str(event.kind), "; ".join(listed)
        elif isinstance(event, ConfirmEvent):
            operation = f"confirm-{event.event}"
            detail = f"{event.timeout_s:g} s" if event.timeout_s else ""
        elif isinstance(event, Refusal):
            operation, detail, result = event.operation, _reason(store.schema, event.error), event.error.tag
        else:
            return
        who = event.who
        audit.record(who.user, who.protocol, operation, detail, result, source_of(who))

    return store.listen(heard)


def _describe(schema: Schema, change: NodeChange) -> str:
    """Gives a value only for a single leaf, so that no secret can ride along inside a subtree."""
    node = schema.node(change.path)
    text = f"{change.operation} {format_path(schema, change.path)}"
    if node.kind is not NodeKind.LEAF or change.new is None:
        return text
    return f"{text} = {'<redacted>' if node.deny_read else node.type.text(change.new)[:_MAX_VALUE_CHARS]}"


def _reason(schema: Schema, error: DataError) -> str:
    if error.path and schema.node(error.path).deny_read:
        return format_path(schema, error.path)
    return str(error)


def source_of(who: Writer) -> str:
    """By the epoch, a controller tells its own work from a direct edit."""
    return (who.host or "") + ("" if who.epoch is None else f" epoch {who.epoch}")

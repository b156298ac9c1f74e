"""What each operation does, and who may ask for it. A handler returns the body of its <rpc-reply>."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from lxml.etree import _Element as Element

from ddcos.config import (
    Confirm,
    Content,
    DataError,
    Datastore,
    DatastoreId,
    Defaults,
    Edit,
    Op,
    Tree,
    Writer,
    edits_from_xml,
    from_xml,
    to_xml,
)
from ddcos.config.codec.xml_text import escape
from ddcos.config.datastore.offload import compute
from ddcos.netconf import library
from ddcos.netconf.events import STREAM, EventSubscription
from ddcos.netconf.filters import data_filter, event_filter
from ddcos.netconf.messages import OK, RpcRequest, protocol_error, rpc_error
from ddcos.netconf.names import BASE, MONITORING, NOTIFICATION
from ddcos.netconf.parameters import Parameters
from ddcos.netconf.service import NetconfService
from ddcos.security.changes import source_of

DEFAULT_CONFIRM_TIMEOUT_S = 600  # RFC 6241 §8.4.5.1
MAX_REPORTED_ERRORS = 100
_WITH_DEFAULTS = ("explicit", "report-all", "report-all-tagged", "trim")


@dataclass(slots=True)
class RpcCall:
    """One request. The last three members are the handler's instructions to the session."""

    service: NetconfService
    request: RpcRequest
    large: bool
    who: Writer
    is_admin: bool
    subscribed: bool
    notify: Callable[[bytes], None]
    subscription: EventSubscription | None = None
    close: bool = False
    failed: bool = False

    @property
    def store(self) -> Datastore:
        return self.service.store

    def parameters(self, *allowed: str) -> Parameters:
        return Parameters(self.request.operation, *allowed)

    def audit(self, detail: str = "", result: str = "ok") -> None:
        self.service.audit.record(
            self.who.user, "netconf", self.request.name, detail, result, source_of(self.who)
        )


async def perform(call: RpcCall) -> str:
    request, schema = call.request, call.store.schema
    namespace, handler, needs_admin = _OPERATIONS.get(request.name, (None, None, True))
    if handler is None or request.namespace not in (namespace, BASE, ""):
        module = schema.by_namespace.get(request.namespace)
        name = f"{module.name}:{request.name}" if module else ""
        if name not in call.store.rpcs:
            message = f"there is no operation <{request.name}> in namespace {request.namespace!r}"
            raise protocol_error("operation-not-supported", message)
        _authorize(call, name not in call.service.read_only_rpcs)
        await _fence(call)
        return await _yang_rpc(call, name)
    _authorize(call, needs_admin)
    if handler is not _close_session:
        await _fence(call)
    return await handler(call)


def _authorize(call: RpcCall, needs_admin: bool) -> None:
    if needs_admin and not call.is_admin:
        call.audit(result="access-denied")
        message = f"user {call.who.user} is read-only; <{call.request.name}> needs the admin role"
        raise protocol_error("access-denied", message)


async def _fence(call: RpcCall) -> None:
    """Refuses a stale epoch. A current one ends deposed leaders' sessions, whose locks would stop it."""
    epoch = call.who.epoch
    if epoch is not None:
        await call.store.claim_epoch(call.who)
        peers = call.service.sessions.values()
        await call.service.kill(
            [p for p in peers if p.who.epoch is not None and p.who.epoch < epoch], call.who
        )


async def _yang_rpc(call: RpcCall, name: str) -> str:
    rpc = call.store.schema.rpcs[name]
    audited = name not in call.service.read_only_rpcs
    try:
        output = await call.store.call(
            name, from_xml(rpc.input, call.request.operation, state=True), call.who
        )
    except DataError as error:
        if audited:
            call.audit(name, error.tag)
        raise
    if audited:
        call.audit(name)
    return (output and to_xml(rpc.output, output)) or OK


async def _get(call: RpcCall) -> str:
    return await _read(call, call.parameters("filter", "with-defaults"), Content.ALL, DatastoreId.RUNNING)


async def _get_config(call: RpcCall) -> str:
    parameters = call.parameters("source", "filter", "with-defaults")
    return await _read(call, parameters, Content.CONFIG, parameters.datastore("source"))


async def _read(call: RpcCall, parameters: Parameters, content: Content, target: DatastoreId) -> str:
    schema = call.store.schema
    mode = Defaults(parameters.choice("with-defaults", _WITH_DEFAULTS))
    selection = None
    if (element := parameters.get("filter")) is not None:
        selection = await compute(lambda: data_filter(schema, element, call.service.limits), call.large)
    paths = selection.paths() if selection else None
    if paths == []:
        return "<data/>"
    report_all = mode in (Defaults.REPORT_ALL, Defaults.REPORT_ALL_TAGGED)
    tree = await call.store.read(paths, content, target, defaults=report_all, secrets=call.is_admin)
    stored = call.store.tree(target)
    text = await compute(
        lambda: to_xml(schema.root, selection.apply(tree) if selection else tree, mode, stored)
    )
    return f"<data>{text}</data>"


async def _edit_config(call: RpcCall) -> str:
    parameters = call.parameters("target", "default-operation", "test-option", "error-option", "config")
    target = parameters.datastore("target")
    default = Op(parameters.choice("default-operation", ("merge", "replace", "none")))
    test_only = parameters.choice("test-option", ("test-then-set", "set", "test-only")) == "test-only"
    on_error = parameters.choice("error-option", ("stop-on-error", "rollback-on-error", "continue-on-error"))
    errors: list[DataError] = []
    skipped = errors if on_error == "continue-on-error" else None
    config = parameters.required("config")
    edits = await compute(
        lambda: edits_from_xml(call.store.schema, config, default, errors=skipped), call.large
    )
    try:
        await call.store.edit(target, edits, call.who, test_only=test_only, errors=skipped)
    except DataError as error:
        errors.insert(0, error)
    call.failed = bool(errors)
    return "".join(rpc_error(call.store.schema, error) for error in errors[:MAX_REPORTED_ERRORS]) or OK


async def _source_tree(call: RpcCall, source: DatastoreId | Element) -> Tree:
    if isinstance(source, DatastoreId):
        return call.store.tree(source)
    return await compute(lambda: from_xml(call.store.schema.root, source), call.large)


async def _copy_config(call: RpcCall) -> str:
    parameters = call.parameters("target", "source", "with-defaults")
    parameters.choice("with-defaults", _WITH_DEFAULTS)  # it shapes only a copy to a URL (RFC 6243 §4.5.1)
    target, source = parameters.datastore("target"), parameters.source()
    if source is target:
        raise protocol_error(
            "invalid-value", f"source and target are both {target.value}; name two datastores"
        )
    await call.store.edit(target, [Edit(Op.REPLACE, (), await _source_tree(call, source))], call.who)
    return OK


async def _delete_config(call: RpcCall) -> str:
    target = call.parameters("target").datastore("target")
    instead = "<copy-config>" if target is DatastoreId.RUNNING else "<discard-changes>"
    raise protocol_error("invalid-value", f"{target.value} cannot be deleted; use {instead}")


async def _validate(call: RpcCall) -> str:
    source = call.parameters("source").source()
    await call.store.validate(source if isinstance(source, DatastoreId) else await _source_tree(call, source))
    return OK


async def _lock(call: RpcCall) -> str:
    await call.store.lock(call.parameters("target").datastore("target"), call.who)
    return OK


async def _unlock(call: RpcCall) -> str:
    await call.store.unlock(call.parameters("target").datastore("target"), call.who)
    return OK


async def _commit(call: RpcCall) -> str:
    parameters = call.parameters("confirmed", "confirm-timeout", "persist", "persist-id")
    confirm = None
    if parameters.get("confirmed") is not None:
        timeout_s = parameters.positive("confirm-timeout", DEFAULT_CONFIRM_TIMEOUT_S)
        confirm = Confirm(timeout_s, parameters.text("persist"))
    elif parameters.get("confirm-timeout") is not None or parameters.get("persist") is not None:
        # Its sender counts on a way back, which a plain commit would not give.
        message = "<confirm-timeout> and <persist> need <confirmed/>"
        raise protocol_error("missing-element", message, bad_element="confirmed")
    persist_id = parameters.text("persist-id")
    if call.who.epoch is not None and persist_id is not None and confirm is None:
        # The controller only confirms. The candidate may by now hold someone else's lock or edits.
        await call.store.confirm(call.who, persist_id)
    else:
        await call.store.commit(call.who, confirm=confirm, persist_id=persist_id)
    return OK


async def _cancel_commit(call: RpcCall) -> str:
    await call.store.cancel_commit(call.who, call.parameters("persist-id").text("persist-id"))
    return OK


async def _discard_changes(call: RpcCall) -> str:
    call.parameters()
    await call.store.discard(call.who)
    return OK


async def _close_session(call: RpcCall) -> str:
    call.parameters()
    await call.store.end_session(call.who.session)  # so that its locks are free once the client has <ok/>
    call.close = True
    return OK


async def _kill_session(call: RpcCall) -> str:
    number = call.parameters("session-id").positive("session-id")
    if number == call.who.session:
        raise protocol_error("invalid-value", "a session cannot kill itself; use <close-session>")
    victim = call.service.sessions.get(number)
    if victim is None:
        raise protocol_error(
            "invalid-value", f"there is no session {number}; /netconf-state/sessions lists them"
        )
    call.audit(f"session {number} of {victim.who.user}")
    await call.service.kill([victim], call.who)
    return OK


async def _get_schema(call: RpcCall) -> str:
    parameters = call.parameters("identifier", "version", "format")
    identifier = (parameters.required("identifier").text or "").strip()
    if (parameters.text("format") or "yang").rpartition(":")[2] != "yang":
        raise protocol_error(
            "invalid-value", "schemas are offered in the format yang only", bad_element="format"
        )
    text = library.source(call.store.schema, identifier, parameters.text("version"))
    return f'<data xmlns="{MONITORING}">{escape(text)}</data>'


async def _create_subscription(call: RpcCall) -> str:
    parameters = call.parameters("stream", "filter", "startTime", "stopTime")
    parameters.choice("stream", (STREAM,))
    start, stop = parameters.time("startTime"), parameters.time("stopTime")
    if stop and not start:
        raise protocol_error("missing-element", "<stopTime> needs <startTime>", bad_element="startTime")
    if start and stop and stop < start:
        raise protocol_error("bad-element", "<stopTime> is before <startTime>", bad_element="stopTime")
    if start and start > datetime.now(UTC):
        raise protocol_error("bad-element", "<startTime> is in the future", bad_element="startTime")
    if call.subscribed:
        raise protocol_error(
            "operation-failed", "this session already has a subscription; open another session"
        )
    element = parameters.get("filter")
    selection = None if element is None else event_filter(call.store.schema, element, call.service.limits)
    call.subscription = EventSubscription(call.notify, selection, start, stop)
    return OK


# name: (namespace, handler, whether it needs the admin role)
_OPERATIONS: dict[str, tuple[str, Callable[[RpcCall], Awaitable[str]], bool]] = {
    "get": (BASE, _get, False),
    "get-config": (BASE, _get_config, False),
    "get-schema": (MONITORING, _get_schema, False),
    "create-subscription": (NOTIFICATION, _create_subscription, False),
    "close-session": (BASE, _close_session, False),
    "edit-config": (BASE, _edit_config, True),
    "copy-config": (BASE, _copy_config, True),
    "delete-config": (BASE, _delete_config, True),
    "validate": (BASE, _validate, True),
    "lock": (BASE, _lock, True),
    "unlock": (BASE, _unlock, True),
    "commit": (BASE, _commit, True),
    "cancel-commit": (BASE, _cancel_commit, True),
    "discard-changes": (BASE, _discard_changes, True),
    "kill-session": (BASE, _kill_session, True),
}

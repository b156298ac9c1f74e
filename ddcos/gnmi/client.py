"""A small asynchronous gNMI client: verified TLS, a deadline on every call, values as RFC 7951 JSON."""

import enum
import re
import traceback
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self

import grpc
import msgspec
from google.protobuf.message import DecodeError

from ddcos.gnmi.batch import Batch, decode_batch, decode_value
from ddcos.gnmi.errors import APP_TAG_KEY, TAG_KEY, GnmiError, invalid
from ddcos.gnmi.extension import CommitOptions, ConfirmedCommit, write_extensions
from ddcos.gnmi.path import Path, join_messages, parse_path
from ddcos.gnmi.stubs import gnmi_pb2

__all__ = ["Batch", "DataType", "GnmiClient", "Mode", "Subscription"]

DataType = Literal["all", "config", "state"]

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", 256 * 2**20),
    # Boxes are reached directly, whatever proxy the environment names for the web.
    ("grpc.enable_http_proxy", 0),
    # Otherwise a new client inherits the back-off of an old one to the same box.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 5_000),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.enable_retries", 0),
)

_NO_CONNECTION = re.compile(
    r"^failed to connect to all addresses; last error: \w+: \S+: (Failed to connect to remote host: )?"
)


class Mode(enum.IntEnum):
    TARGET_DEFINED = 0
    ON_CHANGE = 1
    SAMPLE = 2


@dataclass(frozen=True, slots=True)
class Subscription:
    path: Path | str
    mode: Mode = Mode.TARGET_DEFINED
    interval_s: float = 0
    suppress_redundant: bool = False
    heartbeat_s: float = 0

    def to_message(self) -> Any:
        return gnmi_pb2.Subscription(
            path=_message(self.path),
            mode=int(self.mode),
            sample_interval=round(self.interval_s * 1e9),
            suppress_redundant=self.suppress_redundant,
            heartbeat_interval=round(self.heartbeat_s * 1e9),
        )


def _message(path: Path | str) -> Any:
    return (parse_path(path) if isinstance(path, str) else path).to_message()


def _updates(pairs: Iterable[tuple[Path | str, Any]]) -> list[Any]:
    return [
        gnmi_pb2.Update(path=_message(path), val={"json_ietf_val": msgspec.json.encode(value)})
        for path, value in pairs
    ]


def _credential(name: str, value: str) -> tuple[str, str | bytes]:
    """gRPC's plain metadata holds printable ASCII only."""
    return (name, value) if value.isascii() and value.isprintable() else (f"{name}-bin", value.encode())


def _plainly(details: str) -> str:
    """Without the words that gRPC wraps around the cause of a failed connection."""
    cause, wrapped = _NO_CONNECTION.subn("", details)
    return f"cannot connect: {cause}" if wrapped else details


class GnmiClient:
    """One box's gNMI service. Make it inside the event loop; it connects when first used."""

    def __init__(
        self,
        host: str,
        port: int,
        *,
        ca: bytes,
        username: str = "",
        password: str = "",
        certificate: bytes | None = None,
        key: bytes | None = None,
        server_name: str | None = None,
        timeout_s: float = 30,
    ) -> None:
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        name = [("grpc.ssl_target_name_override", server_name)] if server_name else []
        credentials = grpc.ssl_channel_credentials(ca, key, certificate)
        self._channel = grpc.aio.secure_channel(self.address, credentials, [*_CHANNEL_OPTIONS, *name])
        self._get = self._channel.unary_unary(
            "/gnmi.gNMI/Get", gnmi_pb2.GetRequest.SerializeToString, gnmi_pb2.GetResponse.FromString
        )
        self._set = self._channel.unary_unary(
            "/gnmi.gNMI/Set", gnmi_pb2.SetRequest.SerializeToString, gnmi_pb2.SetResponse.FromString
        )
        self._metadata = (_credential("username", username), _credential("password", password))
        self._timeout_s = timeout_s

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self, grace_s: float | None = None) -> None:
        """Calls that are under way get `grace_s` to end."""
        await self._channel.close(grace_s)

    async def get(self, path: Path | str = "/", *, data_type: DataType = "all") -> Any:
        """The JSON of the one node at `path`, or None if there is none."""
        try:
            found = await self.get_all([path], data_type=data_type)
        except GnmiError as error:
            if error.code is grpc.StatusCode.NOT_FOUND:
                return None
            raise
        if len(found) > 1:
            raise invalid(f"{path} matches {len(found)} nodes; give every key, or use get_all")
        return next(iter(found.values()), None)

    async def get_all(self, paths: Iterable[Path | str], *, data_type: DataType = "all") -> dict[Path, Any]:
        """The JSON of every node that the paths match. Only a path without wildcards must match."""
        request = gnmi_pb2.GetRequest(path=map(_message, paths), type=data_type.upper(), encoding="JSON_IETF")
        with self._errors():
            response = await self._get(request, metadata=self._metadata, timeout=self._timeout_s)
            return {
                join_messages(notification.prefix, update.path): decode_value(update.val)
                for notification in response.notification
                for update in notification.update
            }

    async def set(
        self,
        *,
        delete: Iterable[Path | str] = (),
        replace: Iterable[tuple[Path | str, Any]] = (),
        update: Iterable[tuple[Path | str, Any]] = (),
        commit: CommitOptions | None = None,
        confirmed: ConfirmedCommit | None = None,
        election_id: int | None = None,
    ) -> None:
        """One transaction: the deletes, then the replaces, then the updates."""
        request = gnmi_pb2.SetRequest(
            delete=map(_message, delete),
            replace=_updates(replace),
            update=_updates(update),
            extension=write_extensions(commit, confirmed, election_id),
        )
        with self._errors():
            await self._set(request, metadata=self._metadata, timeout=self._timeout_s)

    async def subscribe(
        self, subscriptions: Iterable[Subscription], *, once: bool = False, updates_only: bool = False
    ) -> AsyncGenerator[Batch, None]:
        """Streams until closed, or with `once` until the sync. A broken stream raises GnmiError."""
        wanted = gnmi_pb2.SubscriptionList(
            subscription=[subscription.to_message() for subscription in subscriptions],
            mode="ONCE" if once else "STREAM",
            encoding="PROTO",
            updates_only=updates_only,
        )
        # One request and a half-close: on the wire that is a unary-stream call, which needs no writer task.
        call = self._channel.unary_stream("/gnmi.gNMI/Subscribe")(
            gnmi_pb2.SubscribeRequest(subscribe=wanted).SerializeToString(),
            metadata=self._metadata,
            timeout=self._timeout_s if once else None,
        )
        try:
            with self._errors():
                while (encoded := await call.read()) is not grpc.aio.EOF:
                    yield decode_batch(encoded)
        finally:
            call.cancel()
            del call  # as in `_errors`
        if not once:
            raise GnmiError(grpc.StatusCode.UNAVAILABLE, f"gNMI {self.address}: the stream ended")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            try:
                yield
            except BaseException as error:
                # While a traceback holds the call, even a closed channel connects again and stays connected.
                traceback.clear_frames(error.__traceback__)
                raise
        except grpc.aio.AioRpcError as error:
            tags = {key: value for key, value in error.trailing_metadata() or ()}  # noqa: C416
            message = f"gNMI {self.address}: {_plainly(error.details() or '')}"
            raise GnmiError(error.code(), message, tags.get(TAG_KEY), tags.get(APP_TAG_KEY)) from None
        except (DecodeError, msgspec.DecodeError) as error:
            message = f"gNMI {self.address}: the reply cannot be read: {error}"
            raise GnmiError(grpc.StatusCode.DATA_LOSS, message) from None

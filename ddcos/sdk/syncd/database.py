"""syncd's Redis: the connection, bulk reads of its hashes, and writes that only the newest session may make.

A session is a random token in the ASIC database. It ends when another client takes over, and when the
database is emptied, which is how a restarted syncd never hears of its predecessor's ids.
"""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from ddcos.sdk.chip import ChipUnavailable

APPL_DB, ASIC_DB, COUNTERS_DB, CONFIG_DB, STATE_DB = 0, 1, 2, 4, 6
SESSION = "DDCOS_SESSION"

_SLOWEST_REDIS_S = 30
_CLIENT_NAME = "ddcos"
_FENCED = """
local session = redis.call('GET', KEYS[1])
if ARGV[1] ~= '' and session ~= ARGV[1] then return session and 'replaced' or 'emptied' end
if KEYS[2] and redis.call('EXISTS', KEYS[2]) == 1 then return 'occupied' end
local results = {}
for n, command in ipairs(cjson.decode(ARGV[2])) do results[n] = redis.call(unpack(command)) end
return results
"""
_HASHES = """
local page, found = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2] .. '*', 'COUNT', 2000), {}
for _, key in ipairs(page[2]) do
    local flat, fields = redis.pcall('HGETALL', key), {}
    for n = 1, #flat, 2 do
        if flat[n + 1] ~= ARGV[3] then fields[string.match(flat[n], ARGV[4]) or flat[n]] = flat[n + 1] end
    end
    found[string.sub(key, #ARGV[2] + 1)] = fields
end
return {page[1], cjson.encode(found)}
"""

_FIELDS = """
local found = {}
for n, key in ipairs(KEYS) do found[n] = redis.call('HMGET', key, unpack(ARGV)) end
return cjson.encode(found)
"""

Command = Sequence[str]
_T = TypeVar("_T")


class Superseded(ChipUnavailable):
    """Another client has attached, and this one must never write again."""


class OutOfStep(ChipUnavailable):
    """Replies no longer match requests."""


def batches(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        self._token = ""
        self.asic, self.counters = self._connect(ASIC_DB), self._connect(COUNTERS_DB)
        self.config = self._connect(CONFIG_DB)

    def _connect(self, number: int) -> Any:
        # A command that is sent again after a broken connection could create or remove twice.
        return Redis(
            unix_socket_path=self.path,
            db=number,
            decode_responses=True,
            encoding_errors="replace",
            socket_timeout=_SLOWEST_REDIS_S,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            client_name=_CLIENT_NAME,
        )

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns Redis's errors into the shim's."""
        try:
            yield
        except (RedisError, OSError) as error:
            reason = f"cannot use syncd's Redis at {self.path} ({str(error).rstrip('.')})"
            raise ChipUnavailable(f"{reason}; check the path, and that Redis is running") from error

    async def claim(self) -> None:
        if self._token and await self.asic.get(SESSION) not in (None, self._token):
            raise self._replaced()
        self._token = self._token or secrets.token_hex(8)
        await self.asic.set(SESSION, self._token)

    def _replaced(self) -> Superseded:
        return Superseded(
            f"another agent has attached to the syncd at {self.path}; run one agent for each chip"
        )

    async def run(self, commands: Sequence[Command], unless: str | None = None) -> list[Any]:
        """Runs all the commands at once, or none. `unless` names a key that must not exist."""
        keys = [SESSION, unless] if unless else [SESSION]
        results = await self.asic.eval(_FENCED, len(keys), *keys, self._token, json.dumps(commands))
        if results == "replaced":
            raise self._replaced()
        if results == "emptied":
            raise ChipUnavailable("syncd's database was emptied")
        if results == "occupied":
            raise OutOfStep("syncd sent a reply that nobody was waiting for")
        return list(results)

    async def subscribers(self, channel: str) -> int:
        return int((await self.asic.pubsub_numsub(channel))[0][1])

    async def other_listeners(self) -> set[str]:
        """The connection ids of other programs' subscriptions, syncd's among them."""
        return {each["id"] for each in await self.asic.client_list("pubsub") if each["name"] != _CLIENT_NAME}

    async def objects(self) -> dict[str, dict[str, str]]:
        """What syncd stores: by `TYPE:id`, each attribute's text by its short name."""
        return await _hashes(self.asic, "ASIC_STATE:SAI_OBJECT_TYPE_", "NULL", "_ATTR_(.*)")

    async def polled(self) -> dict[str, dict[str, str]]:
        """By object id, the counters that are not zero."""
        return await _hashes(self.counters, "COUNTERS:", "0", "_STAT_(.*)")

    async def polled_counts(self, ids: Iterable[str], names: Sequence[str]) -> list[list[int] | None]:
        """The named counters of each object, in one call; None for an object that has yet to be polled."""
        keys = [f"COUNTERS:{each}" for each in ids]
        rows = json.loads(await self.counters.eval(_FIELDS, len(keys), *keys, *names))
        return [[int(text or 0) for text in row] if any(row) else None for row in rows]

    async def close(self) -> None:
        for redis in (self.asic, self.counters, self.config):
            await redis.aclose()


async def _hashes(redis: Any, prefix: str, filler: str, short_name: str) -> dict[str, dict[str, str]]:
    """A pod has some 40,000 hashes, which Redis packs far faster than a client asks for them."""
    found: dict[str, dict[str, str]] = {}
    cursor = "0"
    while True:
        cursor, page = await redis.eval(_HASHES, 0, cursor, prefix, filler, short_name)
        found.update(json.loads(page))
        if cursor == "0":
            return found

"""The double as a client meets it: a real Redis, with a task that serves its request list."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, suppress

from redis.asyncio import Redis

from tests.ddcos.sdk.syncd.double.core import Core, notification
from tests.ddcos.sdk.syncd.double.silicon import Silicon
from tests.support import eventually, require

REQUESTS, DOORBELL = "ASIC_STATE_KEY_VALUE_OP_QUEUE", "ASIC_STATE_CHANNEL@1"
REPLIES = "GETRESPONSE_KEY_VALUE_OP_QUEUE"
POLL_DELAY_S = 0.05
"""syncd polls on a thread of its own, after it has answered."""
_RUN = "for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end"
_TAKE = "return cjson.encode({redis.call('RPOP', KEYS[1], 3), redis.call('GET', KEYS[2])})"


@asynccontextmanager
async def redis_server(socket):
    options = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", socket.parent]
    server = subprocess.Popen([require("redis-server"), *options], stdout=subprocess.DEVNULL)
    try:
        await eventually(socket.exists)
        yield server
    finally:
        server.kill()
        server.wait()
        socket.unlink(missing_ok=True)


async def cancel(task):
    while task.cancel():
        await asyncio.wait([task], timeout=0.1)
    with suppress(asyncio.CancelledError):
        task.result()


class Syncd:
    def __init__(self, socket, layout, name="ncp-1-1", cabling=None, **options):
        self.socket, self.layout, self.options = socket, layout, options
        self.redis = Redis(
            unix_socket_path=str(socket), db=1, decode_responses=True, protocol=2, socket_timeout=60
        )
        self.silicon = Silicon(name, self, cabling)
        self.core = None
        self.fatal = []
        """Of every run."""
        self.answering = asyncio.Event()
        """Clear it, and requests wait."""
        self.after_request = lambda: None
        self._task = None
        self._flushing = asyncio.Lock()

    @property
    def writes(self):
        return sum(count for op, count in self.core.ops.items() if op.endswith(("create", "set", "remove")))

    async def start(self):
        """Like syncd, it replays what the database holds, and then serves the requests that wait."""
        if self.core and await self.redis.exists("VIDTORID"):
            self.core.replay()
        else:
            self.silicon.reset()
            self.core = Core(self.layout, **self.options)
            self.core.fatal, self.core.library.live = self.fatal, self.silicon.read
        apis = ["BMTOR", *(["PREFIX_COMPRESSION"] if self.core.release >= 202505 else [])]
        levels = [["HSET", f"LOGGER|SAI_API_{api}", "LOGLEVEL", "SAI_LOG_LEVEL_NOTICE"] for api in apis]
        self.core.stores += [["SELECT", "4"], *levels, ["SELECT", "1"]]
        await self.flush()
        subscription = self.redis.pubsub()
        await subscription.subscribe(DOORBELL, "RESTARTQUERY")
        while not await subscription.get_message(timeout=1):
            pass
        for _ in range(await self.redis.llen(REQUESTS) // 3):
            await self.redis.publish(DOORBELL, "G")
        self.answering.set()
        self._task = asyncio.create_task(self._serve(subscription))
        await asyncio.sleep(0)  # a task that is cancelled before it begins would stay subscribed
        await self.flush()

    @property
    def running(self):
        return not self._task.done()

    async def kill(self):
        await cancel(self._task)
        await self.flush()
        await eventually(self._unsubscribed)

    async def _unsubscribed(self):
        return not (await self.redis.pubsub_numsub(DOORBELL))[0][1]

    async def restart(self, empty=True):
        await self.kill()
        if empty:
            await self.redis.flushall()
        await self.start()

    async def close(self):
        await cancel(self._task)
        self.silicon.reset()
        await self.redis.aclose()

    async def _serve(self, subscription):
        try:
            while not self.core.dead:
                message = await subscription.get_message(ignore_subscribe_messages=True, timeout=10)
                if message and message["channel"] == "RESTARTQUERY":
                    return
                if message:
                    await self.answering.wait()
                    await self._answer()
        finally:
            await subscription.aclose()

    async def _answer(self):
        request, index = json.loads(await self.redis.eval(_TAKE, 2, REQUESTS, "VIDCOUNTER"))
        if not request:
            return
        core = self.core
        index = core.library.last_index = int(index or 0)
        reply = core.handle(*request)
        self.silicon.follow(request)
        if drawn := core.library.last_index - index:
            core.stores.append(["INCRBY", "VIDCOUNTER", str(drawn)])
        if request[2] == "Sstart_poll":
            self.silicon.spawn(self._poll_later(request[0].partition(":")[2].split(",")))
        if reply:
            answer = [["LPUSH", REPLIES, *reply], ["PUBLISH", "GETRESPONSE_CHANNEL@1", "G"]]
            core.stores[:0] = answer
        await self.flush()
        self.after_request()

    async def _poll_later(self, ids):
        await asyncio.sleep(POLL_DELAY_S)
        self.poll(ids)
        await self.flush()

    def poll(self, ids):
        """What syncd's polling thread would write next. Of those at zero it writes only a port's."""
        core = self.core
        core.stores.append(["SELECT", "2"])
        for polled in core.polled.values():
            for oid in polled.keys() & ids:
                counts = {name: str(core.counters[oid, name]) for name in polled[oid]}
                if core.library.things[oid].type == "PORT" or set(counts.values()) != {"0"}:
                    core.stores.append(
                        ["HSET", f"COUNTERS:{oid}", *(each for pair in counts.items() for each in pair)]
                    )
        core.stores.append(["SELECT", "1"])

    def count(self, oid, counter, amount=1):
        self.core.counters[oid, counter] += amount
        self.poll([oid])
        self.flush_soon()

    def notify(self, name, payload):
        self.core.notifications.append(notification(name, payload))
        self.flush_soon()

    def flush_soon(self):
        self.silicon.spawn(self.flush())

    async def flush(self):
        async with self._flushing:
            core = self.core
            commands = core.stores + [["PUBLISH", "NOTIFICATIONS", each] for each in core.notifications]
            core.stores, core.notifications = [], []
            if commands:
                await asyncio.shield(self.redis.eval(_RUN, 0, json.dumps(commands)))

    async def intrude(self, key, fields, op):
        """A write from behind the client's back."""
        status, *_ = self.core.handle(key, json.dumps(fields), op)
        assert status == "SAI_STATUS_SUCCESS"
        await self.flush()


@asynccontextmanager
async def running_syncd(socket, layout, **options):
    async with redis_server(socket):
        syncd = Syncd(socket, layout, **options)
        await syncd.start()
        try:
            yield syncd
        finally:
            await syncd.close()

"""Which objects syncd polls for counters. It writes them to Redis, where reading costs no request."""

from collections.abc import Iterable, Mapping

from ddcos.sdk.syncd import sai
from ddcos.sdk.syncd.client import PollGroup, SaiClient
from ddcos.sdk.syncd.sai import SaiType

LINKS = PollGroup("DDCOS_LINKS", SaiType.PORT, sai.LINK_COUNTERS, 1000)
PORTS = PollGroup("DDCOS_PORTS", SaiType.PORT, sai.PORT_COUNTERS, 1000)
QUEUES = PollGroup("DDCOS_QUEUES", SaiType.QUEUE, sai.QUEUE_COUNTERS, 1000)
PRIORITY_GROUPS = PollGroup("DDCOS_PRIORITY_GROUPS", SaiType.INGRESS_PRIORITY_GROUP, sai.FLOW_COUNTERS, 1000)
VOQS = PollGroup("DDCOS_VOQS", SaiType.QUEUE, sai.VOQ_COUNTERS, 10_000)
WATERMARKS = PollGroup("DDCOS_WATERMARKS", SaiType.QUEUE, sai.WATERMARK_COUNTERS, 10_000, clears=True)
GROUPS = (LINKS, PORTS, QUEUES, PRIORITY_GROUPS, VOQS, WATERMARKS)


class Polling:
    def __init__(self, client: SaiClient) -> None:
        self._client = client
        self._polled: dict[PollGroup, set[str]] = {group: set() for group in GROUPS}

    async def follow(self, wanted: Mapping[PollGroup, set[str]]) -> None:
        for group, polled in self._polled.items():
            keys = wanted.get(group, set())
            await self._client.stop_polling(group, polled - keys)
            await self._client.start_polling(group, keys - polled)
            self._polled[group] = set(keys)

    async def stop(self, voqs: list[str]) -> None:
        """Before their system port is removed. An earlier agent may have started them."""
        for group in (VOQS, WATERMARKS):
            await self._client.stop_polling(group, voqs)
        self.forget(voqs)

    def forget(self, keys: Iterable[str]) -> None:
        for group in (VOQS, WATERMARKS):
            self._polled[group].difference_update(keys)

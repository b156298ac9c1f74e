"""Attributes that FBOSS sets on DNX and SONiC does not, so that the library in a SONiC image may lack them.

Each belongs to a feature that the translators can do without. A feature is lacking if the library disclaims
one of its attributes, or has refused one as unknown: a claim is no proof.
"""

import enum
from collections.abc import Iterable, Set

from ddcos.sdk.syncd.client import SaiClient
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.tables import Qos


class Feature(enum.StrEnum):
    CHIP_ISOLATION = "chip-isolation"
    PFC_WATCHDOG = "pfc-watchdog"
    PFC_STORM_REPORTS = "pfc-storm-reports"
    ECN_CURVE = "ecn-curve"
    SYSTEM_PORT_STATE = "system-port-state"
    VOQ_MAP = "voq-map"

    @property
    def lacked(self) -> str:
        return f"the SAI library lacks {self}, so {WITHOUT[self]}"


WITHOUT = {
    Feature.CHIP_ISOLATION: "a drained chip has each of its links isolated instead",
    Feature.PFC_WATCHDOG: "a host that never stops pausing holds its queues until the credit watchdog acts",
    Feature.PFC_STORM_REPORTS: "a PFC storm raises no alarm",
    Feature.ECN_CURVE: "packets are marked by the WRED curve, with dropping off",
    Feature.SYSTEM_PORT_STATE: "system ports stay as the library made them",
    Feature.VOQ_MAP: "the library chooses each class's VOQ, which may have another class's limit and curve",
}

OPTIONAL = {
    (SaiType.SWITCH, "SWITCH_ISOLATE"): Feature.CHIP_ISOLATION,
    (SaiType.SWITCH, "PFC_DLR_PACKET_ACTION"): Feature.PFC_WATCHDOG,
    (SaiType.PORT, "PFC_TC_DLD_INTERVAL"): Feature.PFC_WATCHDOG,
    (SaiType.PORT, "PFC_TC_DLR_INTERVAL"): Feature.PFC_WATCHDOG,
    (SaiType.QUEUE, "ENABLE_PFC_DLDR"): Feature.PFC_WATCHDOG,
    (SaiType.SWITCH, "QUEUE_PFC_DEADLOCK_NOTIFY"): Feature.PFC_STORM_REPORTS,
    (SaiType.SWITCH, "ECN_ECT_THRESHOLD_ENABLE"): Feature.ECN_CURVE,
    (SaiType.WRED, "ECN_GREEN_MIN_THRESHOLD"): Feature.ECN_CURVE,
    (SaiType.WRED, "ECN_GREEN_MAX_THRESHOLD"): Feature.ECN_CURVE,
    (SaiType.WRED, "ECN_GREEN_MARK_PROBABILITY"): Feature.ECN_CURVE,
    (SaiType.SYSTEM_PORT, "ADMIN_STATE"): Feature.SYSTEM_PORT_STATE,
    (SaiType.SYSTEM_PORT, "QOS_TC_TO_QUEUE_MAP"): Feature.VOQ_MAP,
}


def features_of(is_ncp: bool) -> list[Feature]:
    return list(Feature) if is_ncp else [Feature.CHIP_ISOLATION]


def missed(lacking: Set[Feature], qos: Qos | None) -> list[Feature]:
    """Those that the configuration asks for, and for which nothing stands in."""
    wanted = [Feature.PFC_WATCHDOG, Feature.PFC_STORM_REPORTS] if qos and qos.pfc_detect_ms else []
    if qos and any(each.voq != each.index for each in qos.classes):
        wanted.append(Feature.VOQ_MAP)
    return [feature for feature in wanted if feature in lacking]


def needing(kind: SaiType, attributes: Iterable[str]) -> set[Feature]:
    return {OPTIONAL[kind, name] for name in attributes if (kind, name) in OPTIONAL}


async def disclaimed(client: SaiClient, is_ncp: bool) -> set[Feature]:
    asked = [attribute for attribute, feature in OPTIONAL.items() if feature in features_of(is_ncp)]
    return {
        OPTIONAL[kind, name]
        for (kind, name), claim in zip(asked, await client.capabilities(asked), strict=True)
        if claim is not None and ("CREATE" if kind is SaiType.WRED else "SET") not in claim
    }

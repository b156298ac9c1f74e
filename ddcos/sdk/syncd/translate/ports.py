"""An NCP's own host ports, and the system ports and VOQs that it keeps for every port of the fabric."""

from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.features import Feature
from ddcos.sdk.syncd.inventory import VLAN_MEMBER, system_port_name, voq_name
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.sai_objects import DefaultObject, Reference, SaiObject, Value, adjust
from ddcos.sdk.syncd.translate import qos, routing, traps
from ddcos.sdk.syncd.translate.view import View
from ddcos.sdk.tables import HostPort

FRAMING_BYTES = 22
"""A port's MTU counts the Ethernet header, a VLAN tag and the FCS."""


def host_port(view: View, name: str) -> list[SaiObject]:
    port = view.tables.ports.get(name)
    if port is None:
        return []
    lossless = [each.traffic_class for each in port.pfc]
    watched = lossless if qos.watches_pfc(view) else []
    attributes: dict[str, Value] = {
        "SPEED": port.speed_gbps * 1000,
        "FEC_MODE": view.board.file.ports[name].fec.upper(),
        "MTU": port.mtu + FRAMING_BYTES,
        **(qos.maps(view.qos) if view.qos else {}),
        "PRIORITY_FLOW_CONTROL_MODE": "COMBINED",
        "PRIORITY_FLOW_CONTROL": sum(1 << index for index in set(lossless)),
    }
    if view.qos and watched:
        attributes["PFC_TC_DLD_INTERVAL"] = values.map_list(dict.fromkeys(watched, view.qos.pfc_detect_ms))
        attributes["PFC_TC_DLR_INTERVAL"] = values.map_list(dict.fromkeys(watched, view.qos.pfc_restore_ms))
    settings = adjust(SaiType.PORT, name, **attributes)
    objects = [settings, *traps.host_interface(name), *_headroom(view, port)]
    for each in view.qos.classes if view.qos else ():
        group = f"{name} scheduler group {each.voq}"
        objects.append(adjust(SaiType.SCHEDULER_GROUP, group, SCHEDULER_PROFILE_ID=qos.scheduler(each)))
        if each.index in watched:
            objects.append(
                adjust(SaiType.QUEUE, f"{name} queue {each.voq}", [settings], ENABLE_PFC_DLDR=True)
            )
    # A port that came up before its headroom would lose lossless traffic, and one in the default VLAN
    # would be bridged to the ports of other tenants.
    members = (DefaultObject(each) for each in view.inventory.bridging if each.startswith(VLAN_MEMBER))
    first: list[Reference] = [*objects, *members] if port.enabled else []
    return [*objects, adjust(SaiType.PORT, f"{name} state", first, ADMIN_STATE=port.enabled)]


def _headroom(view: View, port: HostPort) -> list[SaiObject]:
    return [
        adjust(
            SaiType.INGRESS_PRIORITY_GROUP,
            f"{port.name} priority group {each.traffic_class}",
            BUFFER_PROFILE=qos.ingress_profile(qos.pool(view), each),
        )
        for each in port.pfc
    ]


def system_port(view: View, id: int) -> list[SaiObject]:
    owned = view.index.system_port(id)
    if owned is None:
        return []
    port, target = owned.port, routing.system_port_object(view, owned)
    objects = [routing.remote_interface(view, owned)] if not view.is_local(id) else []
    if isinstance(target, DefaultObject):
        settings = routing.system_port_settings(view)
        objects.append(adjust(SaiType.SYSTEM_PORT, system_port_name(id), **settings))
    own_curve = Feature.ECN_CURVE not in view.lacking
    curves = {curve.traffic_class: qos.ecn_profile(curve, own_curve) for curve in port.ecn}
    for each in view.qos.classes if view.qos else ():
        if each.voq < port.voqs:
            profile = qos.voq_profile(qos.pool(view), each.limit_bytes)
            name = voq_name(target.name, each.voq)
            objects.append(
                adjust(SaiType.QUEUE, name, BUFFER_PROFILE_ID=profile, WRED_PROFILE_ID=curves.get(each.index))
            )
    return objects

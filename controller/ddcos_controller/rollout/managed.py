"""What the intent manages on a box besides the leaves that it sets: all that decides who reaches whom."""

from collections.abc import Collection, Iterator, Mapping

from ddcos.config import Path, Segment, Tree, get
from ddcos.platform.port_names import is_fabric_port
from ddcos.security.user_config import USERS, configured_users
from ddcos.security.users import User
from ddcos_controller.intent.compile.bgp import BGP
from ddcos_controller.intent.compile.routing import protocol_names
from ddcos_controller.rollout.logins import SERVERS

_INTERFACES = (Segment("ietf-interfaces:interfaces"), Segment("interface"))
_ROUTING = Segment("ietf-routing:routing")
_PROTOCOLS = (_ROUTING, Segment("control-plane-protocols"), Segment("control-plane-protocol"))
_TENANTS = "ddcos-tenant:tenants"
_TENANT = "ddcos-tenant:tenant"
FABRIC = "ddcos-fabric:fabric"

READ_WHOLE: dict[str, Tree] = {name: {} for name in (_INTERFACES[0].name, _PROTOCOLS[0].name, _TENANTS)}
"""The outline of what `claimed` needs."""
READ_TO_LIST: dict[str, Tree] = READ_WHOLE | {FABRIC: {}, USERS[0].name: {}}
"""The same for `left_alone`."""


def claimed(intended: Tree, actual: Tree) -> Tree:
    """The parts of `actual` that are drift unless the intent has them too.

    They are the ports, their tenants, the tenants themselves, BGP, and the routes in the intent's own
    protocol instances or in a tenant that it lacks.
    """
    planned_ports = get(intended, _INTERFACES, {})
    planned_tenants = get(intended, (Segment(_TENANTS), Segment("tenant")), {})
    ports = {
        key: {"name": port["name"], _TENANT: port[_TENANT]} if key in planned_ports else port
        for key, port in get(actual, _INTERFACES, {}).items()
        if _TENANT in port or not (key in planned_ports or _only_a_setting(port))
    }
    protocols = {
        key: protocol
        for key, protocol in get(actual, _PROTOCOLS, {}).items()
        if _is_ours(protocol) or (_TENANT in protocol and (protocol[_TENANT],) not in planned_tenants)
    }
    bgp = {member: value for member, value in actual.get(_ROUTING.name, {}).items() if member == BGP}
    return {
        _INTERFACES[0].name: {_INTERFACES[1].name: ports},
        _PROTOCOLS[0].name: {_PROTOCOLS[1].name: {_PROTOCOLS[2].name: protocols}} | bgp,
        _TENANTS: actual.get(_TENANTS, {}),
    }


def _only_a_setting(port: Tree) -> bool:
    """An operator shuts or drains part of a fabric cage by giving that part an entry."""
    return is_fabric_port(port["name"]) and "expected-peer" not in port.get("ddcos-fabric:fabric-link", {})


def _is_ours(protocol: Tree) -> bool:
    return protocol["name"] in protocol_names(protocol.get(_TENANT, ""))


def left_alone(
    intended: Tree, actual: Tree, given: Mapping[str, User], own_login: Collection[str]
) -> Iterator[tuple[Path, str]]:
    """What was set on the box, is not drift, and yet keeps traffic out or lets someone in."""
    places: list[tuple[Path, object, str]] = [
        ((Segment(FABRIC), Segment("drained")), True, "drained on the box")
    ]
    for key in get(actual, _INTERFACES, {}):
        port = (_INTERFACES[0], Segment("interface", key))
        places.append(((*port, Segment("enabled")), False, "shut on the box"))
        places.append(
            ((*port, Segment("ddcos-fabric:fabric-link"), Segment("drained")), True, "drained on the box")
        )
    for path, value, words in places:
        if get(actual, path) is value and get(intended, path) is None:
            yield path, words
    for key, protocol in get(actual, _PROTOCOLS, {}).items():
        if not _is_ours(protocol):
            yield (*_PROTOCOLS[:-1], Segment(_PROTOCOLS[-1].name, key)), "routes added on the box"
    system, planned = actual.get(USERS[0].name, {}), intended.get(USERS[0].name, {})
    for kind in SERVERS if planned.keys().isdisjoint(SERVERS) else ():
        if system.get(kind, {}).get("server"):
            yield (USERS[0], Segment(kind)), "login servers set on the box"
    listed = get(intended, USERS, {})
    for user in configured_users(actual):
        is_managed = (user.name,) in listed or (listed and user.name not in given)
        if not is_managed and user.name not in own_login and user != given.get(user.name):
            words = "changed on the box" if user.name in given else "not given by the controller"
            yield (*USERS[:-1], Segment("user", (user.name,))), f"{user.role} user, {words}"

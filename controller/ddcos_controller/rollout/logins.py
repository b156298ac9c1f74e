"""Who may log in to a box, which the intent manages whole. No I/O.

Elsewhere a direct edit stands in the way of a change. Here it must not: a leaver could make one to stay.
So whenever the intent's logins change, a box is given exactly those, and keeps besides only the controller's
own login and the users that provisioning gave it.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ddcos.base.errors import Refused
from ddcos.base.wording import some
from ddcos.config import Node, NodeChange, Tree, from_json
from ddcos.fabric.intent.system import SystemIntent
from ddcos_controller.access.roles import TokenRole
from ddcos_controller.access.tokens import Caller
from ddcos_controller.intent.compile import Json
from ddcos_controller.intent.compile.system import SYSTEM
from ddcos_controller.rollout.delta import outline, reconcile

LOGIN = "controller"
"""The user that the controller is on a provisioned box. Its password differs from box to box."""
SERVERS = ("radius", "ddcos-login:tacacs")
_USERS = "authentication"
_MEMBERS = (_USERS, *SERVERS)
_ALWAYS_LOCAL = "ddcos-login:always-local"


class Spared(NamedTuple):
    own_login: str
    given: Collection[str]


def without_logins(tree: Tree) -> Tree:
    rest = {name: value for name, value in tree.get(SYSTEM, {}).items() if name not in _MEMBERS}
    return {**tree, SYSTEM: rest} if rest else {name: part for name, part in tree.items() if name != SYSTEM}


def has_logins(tree: Tree) -> bool:
    return not tree.get(SYSTEM, {}).keys().isdisjoint(_MEMBERS)


def _logins(root: Node, compiled: Json) -> Tree:
    system = compiled.get(SYSTEM, {})
    found: Tree = from_json(root, {SYSTEM: {name: system[name] for name in _MEMBERS if name in system}})
    return dict(found.get(SYSTEM, {}))


def login_changes(root: Node, base: Json, wanted: Json, actual: Tree, spared: Spared) -> list[NodeChange]:
    """From the compiled configurations. `actual` must hold all of the box's `/system`."""
    old, new = _logins(root, base), _logins(root, wanted)
    found = {name: value for name, value in actual.get(SYSTEM, {}).items() if name in _MEMBERS}
    was, listed, has = (each.get(_USERS, {}).get("user", {}) for each in (old, new, found))
    own = (spared.own_login,)
    users = {
        key: user
        for key, user in has.items()
        if key == own or (key not in was and (not listed or key[0] in spared.given))
    }
    authentication = {**found.get(_USERS, {}), "user": users | {k: v for k, v in listed.items() if k != own}}
    target: dict[str, Any] = {**found, _USERS: authentication}
    if any(name in old or name in new for name in SERVERS):
        target = {_USERS: authentication, **{name: new[name] for name in SERVERS if name in new}}
        authentication.pop(_ALWAYS_LOCAL, None)
        if len(target) > 1:
            authentication[_ALWAYS_LOCAL] = [spared.own_login]
    before, after = {SYSTEM: found}, {SYSTEM: target}
    return reconcile(root, outline(after, before), after, before, overwrite=True).changes


def require_own_login_unlisted(system: SystemIntent, own_logins: Iterable[str]) -> None:
    for name in {user.name for user in system.users}.intersection((LOGIN, *own_logins)):
        raise Refused(
            f"system.users names '{name}', which is the controller's own login on boxes; choose another name"
        )


def beyond_role(caller: Caller, old: SystemIntent, new: SystemIntent) -> str | None:
    """Why the caller may not do this. An operator could otherwise make itself an admin of every box."""
    changed = [key for key in ("users", "radius", "tacacs") if getattr(old, key) != getattr(new, key)]
    if changed and caller.role is not TokenRole.ADMIN:
        return f"system.{changed[0]} would change, which needs the role admin"
    return None


def revived_users(current: SystemIntent, target: SystemIntent) -> Iterator[str]:
    """Objections to a rollback: whoever has left since must not come back unnoticed."""
    if names := [user.name for user in target.users if user not in current.users]:
        yield f"it gives back the earlier login of {some(names)}"

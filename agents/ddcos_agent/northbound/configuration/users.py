"""Users, between `ietf-system` and the authenticator."""

from collections.abc import Iterable

from ddcos.config import Edit, Op, Segment, Tree, get
from ddcos.security.user_config import USERS, configured_users, user_entry
from ddcos.security.users import User
from ddcos_agent.northbound.configuration.refusal import refusal


def refuse_lockout(old: Tree, new: Tree) -> None:
    if get(old, USERS) is not get(new, USERS) and _has_admin(old) and not _has_admin(new):
        raise refusal(
            USERS, "this would lock everyone out; keep a user with the admin role and a password or a key"
        )


def _has_admin(tree: Tree) -> bool:
    return any(user.is_admin and (user.password_hash or user.ssh_keys) for user in configured_users(tree))


def user_edits(users: Iterable[User]) -> list[Edit]:
    return [Edit(Op.REPLACE, (*USERS[:-1], Segment("user", (u.name,))), user_entry(u)) for u in users]

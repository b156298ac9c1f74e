"""Users as `ietf-system` holds them."""

import base64

from ddcos.config import Path, Segment, Tree, get
from ddcos.security.users import User, UserRole

USERS: Path = (Segment("ietf-system:system"), Segment("authentication"), Segment("user"))
_ROLE = "ddcos-system:role"


def configured_users(tree: Tree) -> list[User]:
    return [
        User(
            user["name"],
            UserRole(user.get(_ROLE, UserRole.READ_ONLY)),
            user.get("password"),
            tuple(base64.b64decode(key["key-data"]) for key in user.get("authorized-key", {}).values()),
        )
        for user in get(tree, USERS, {}).values()
    ]


def user_entry(user: User) -> Tree:
    entry: dict[str, object] = {"name": user.name, _ROLE: str(user.role)}
    if user.password_hash:
        entry["password"] = user.password_hash
    if user.ssh_keys:
        keys = (_key(f"key{number}", data) for number, data in enumerate(user.ssh_keys, 1))
        entry["authorized-key"] = {(key["name"],): key for key in keys}
    return entry


def _key(name: str, data: bytes) -> Tree:
    algorithm = data[4 : 4 + int.from_bytes(data[:4])]  # RFC 4253 §6.6: a key begins with its format's name
    return {"name": name, "algorithm": algorithm.decode(), "key-data": base64.b64encode(data).decode()}

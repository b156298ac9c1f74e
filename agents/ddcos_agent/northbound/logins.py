"""Keeps a box's authenticator in step with its configuration."""

from collections.abc import Callable

from ddcos.config import Commit, Datastore, Tree, get
from ddcos.events import EventKind
from ddcos.security.audit import AuditLog
from ddcos.security.central.config import configured_servers
from ddcos.security.user_config import USERS, configured_users
from ddcos.security.users import Authenticator, CentralUser, User
from ddcos_agent.folder import StateFolder

_SYSTEM = USERS[0].name
_ALWAYS_LOCAL = ("admin", "controller")
"""The model's default."""


def box_authenticator(
    store: Datastore, folder: StateFolder, audit: AuditLog, record: Callable[..., None]
) -> Authenticator:
    users = Authenticator(configured_users(store.running))
    users.on_failure = audit.login_failed
    users.on_trouble = lambda text: record(EventKind.LOGIN_SERVER_FAILING, "", text, "login server")

    def note_login(user: User, source: str, protocol: str) -> None:
        """Not in the audit, from which a script that connects for each call would push the changes."""
        how = f"by {user.server}" if isinstance(user, CentralUser) else "locally, since no server answered"
        text = f"{user.name} from {source} is let in as {user.role}, {how}"
        record(EventKind.LOGIN, "", text, f"login of {user.name}", user=user.name)

    users.on_login = note_login

    def use_servers(system: Tree) -> None:
        always_local = system.get("authentication", {}).get("ddcos-login:always-local", _ALWAYS_LOCAL)
        users.set_servers(configured_servers(system), always_local)

    def follow(event: object) -> None:
        if isinstance(event, Commit) and event.old.get(_SYSTEM) is not event.new.get(_SYSTEM):
            use_servers(event.new.get(_SYSTEM, {}))
            if get(event.old, USERS) is not get(event.new, USERS):
                users.set_users(now := configured_users(event.new))
                folder.keep_users(now)

    use_servers(store.running.get(_SYSTEM, {}))
    store.listen(follow)
    return users

"""Keeps a box's authenticator in step with its configuration."""

import logging

from ddcos.config import Commit, Datastore, Tree, get
from ddcos.security.audit import AuditLog
from ddcos.security.central.config import configured_servers
from ddcos.security.user_config import USERS, configured_users
from ddcos.security.users import Authenticator
from ddcos_agent.folder import StateFolder

_SYSTEM = USERS[0].name
_ALWAYS_LOCAL = ("admin", "controller")
"""The model's default."""

log = logging.getLogger(__name__)


def box_authenticator(store: Datastore, folder: StateFolder, audit: AuditLog) -> Authenticator:
    users = Authenticator(configured_users(store.running))
    users.on_failure = audit.login_failed
    users.on_trouble = log.warning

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

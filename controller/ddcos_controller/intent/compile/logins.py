"""The intent's users and login servers, as members of `/ietf-system:system`."""

from typing import Any

from ddcos.fabric.intent.system import SystemIntent
from ddcos.security.user_config import user_entry
from ddcos.security.users import User, UserRole, ssh_key_data
from ddcos_controller.intent.secrets import Secrets

_RADIUS_TIMEOUT_S = 3
"""With two attempts at each of the most servers, a local user still gets in before SSH gives up."""


def logins(system: SystemIntent, secrets: Secrets) -> dict[str, Any]:
    """Servers are named by place, so that a new order changes leaves and moves no entry."""
    users = []
    for each in system.users:
        password_hash = secrets[each.secret].password_hash if each.secret else None
        user = User(each.name, UserRole(each.role), password_hash, tuple(map(ssh_key_data, each.ssh_keys)))
        entry = dict(user_entry(user))
        if keys := entry.get("authorized-key"):
            entry["authorized-key"] = list(keys.values())
        users.append(entry)
    radius = [
        {
            "name": f"intent-{place}",
            "udp": {
                "address": each.host,
                "authentication-port": each.port or 1812,
                "shared-secret": secrets[each.secret].leaf,
            },
        }
        for place, each in enumerate(system.radius, 1)
    ]
    tacacs = [
        {
            "name": f"intent-{place}",
            "address": each.host,
            "port": each.port or 49,
            "shared-secret": secrets[each.secret].leaf,
        }
        for place, each in enumerate(system.tacacs, 1)
    ]
    return {
        "authentication": users and {"user": users},
        "radius": radius and {"server": radius, "options": {"timeout": _RADIUS_TIMEOUT_S}},
        "ddcos-login:tacacs": tacacs and {"server": tacacs},
    }

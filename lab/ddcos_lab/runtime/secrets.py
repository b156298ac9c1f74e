"""A lab's controller starts with no secrets, so the lab makes up those that its intent names."""

from typing import Any

from ddcos.fabric.intent.secrets import named_secrets
from ddcos.fabric.loader import parse_intent
from ddcos.security.passwords import new_password
from ddcos_controller.cli.client import RestClient


def make_up_secrets(api: RestClient, intent: dict[str, Any]) -> list[str]:
    """Gives each one that is not set a random value, and returns their names."""
    named = named_secrets(parse_intent(intent))
    known = {each["name"] for each in api.get("secrets")} if named else set()
    missing = [name for name in named if name not in known]
    for name in missing:
        api.request("PUT", f"secrets/{name}", json={"value": new_password()})
    return missing

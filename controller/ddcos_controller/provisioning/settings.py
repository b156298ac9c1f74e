"""What the operator sets once: the CA that signs boxes' certificates, and the users that every box gets."""

from msgspec.structs import replace

from ddcos.errors import BadInput, Refused
from ddcos.security.pki import Authority, Credential
from ddcos.security.users import User
from ddcos_controller.audit import audited
from ddcos_controller.problems import NotFound
from ddcos_controller.provisioning.registry import Registry
from ddcos_controller.tokens import Caller

LOGIN = "controller"
"""The user that the controller is on a provisioned box. Its password differs from box to box."""

MAX_USERS = 64


async def authority(registry: Registry) -> Authority:
    """Made on first use. Call it while editing."""
    if registry.settings.ca is None:
        made = Authority.create().credential
        await registry.write(
            settings=replace(registry.settings, ca=(made.certificate.decode(), made.key.decode()))
        )
    assert registry.settings.ca
    return Authority(Credential(*(text.encode() for text in registry.settings.ca)))


async def set_authority(
    registry: Registry, caller: Caller, certificate: str, key: str, dry_run: bool
) -> None:
    Authority(Credential(certificate.encode(errors="replace"), key.encode(errors="replace")))
    async with registry.editing():
        if registry.settings.ca == (certificate, key):
            return
        if any(device.claimed for device in registry.devices.values()):
            raise Refused("boxes hold certificates of the present CA; set your own before the first claim")
        if not dry_run:
            settings = replace(registry.settings, ca=(certificate, key))
            await registry.write(audited(caller, "set the CA for provisioning"), settings=settings)


async def set_user(registry: Registry, caller: Caller, name: str, user: User | None, dry_run: bool) -> None:
    """None removes the user."""
    if name == LOGIN:
        raise BadInput(f"the user '{LOGIN}' is the controller's own; choose another name")
    async with registry.editing():
        others = tuple(each for each in registry.settings.users if each.name != name)
        if user is None and others == registry.settings.users:
            raise NotFound(f"new boxes get no user '{name}'; 'ddcos ztp settings' lists those that they get")
        if len(others) >= MAX_USERS:
            raise Refused(f"new boxes get at most {MAX_USERS} users; remove one first")
        if not dry_run:
            settings = replace(registry.settings, users=(*others, user) if user else others)
            action = f"{'set' if user else 'remove'} the user {name} of new boxes"
            await registry.write(audited(caller, action), settings=settings)

"""What the operator sets once: the CA that signs boxes' certificates."""

from msgspec.structs import replace

from ddcos.base.errors import Refused
from ddcos.security.pki import Authority, Credential
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.provisioning.registry import Registry

LOGIN = "controller"
"""The user that the controller is on a provisioned box. Its password differs from box to box."""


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

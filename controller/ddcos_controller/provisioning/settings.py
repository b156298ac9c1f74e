"""The CA that signs boxes' certificates."""

from datetime import UTC, datetime
from functools import lru_cache

from msgspec.structs import replace

from ddcos.base.errors import Refused
from ddcos.security.certificates import Certificate
from ddcos.security.pki import Authority, Credential
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.provisioning.registry import Registry


async def authority(registry: Registry) -> Authority:
    """Made on first use. Call it while editing."""
    if registry.settings.ca is None:
        made = Authority.create().credential
        await registry.write(
            settings=replace(registry.settings, ca=(made.certificate.decode(), made.key.decode()))
        )
    assert registry.settings.ca
    return authority_of(registry.settings.ca)


async def set_authority(
    registry: Registry, caller: Caller, new: Authority, replace_all: bool, dry_run: bool
) -> bool:
    """It takes the place of the last one; with `replace_all`, of those for renewals too. True if any goes."""
    new.require_fit_to_sign()
    async with registry.editing():
        settings = registry.settings
        outgoing = [settings.ca] if settings.ca else []
        outgoing += settings.renewing_cas if replace_all else ()
        gone = [own for pair in outgoing if not new.is_in(own := authority_of(pair).own)]
        former = [each for each in map(Certificate.read, settings.former_cas) if not new.is_in(each)]
        wanted = replace(
            settings,
            ca=(new.certificate.decode(), new.credential.key.decode()),
            renewing_cas=tuple(
                pair for pair in settings.renewing_cas if not any(map(authority_of(pair).is_in, gone))
            ),
            former_cas=tuple(dict.fromkeys(each.pem.decode() for each in (*former, *gone))),
        )
        if gone and not all(each.valid_at(datetime.now(UTC)) for each in (new.own, *new.intermediates)):
            raise Refused("the new CA's certificate is not valid now, so no client would trust the boxes")
        if wanted != settings and not dry_run:
            action = "replace the boxes' CA" if gone else "set the CA for provisioning"
            await registry.write(audited(caller, action), settings=wanted)
    return bool(gone)


@lru_cache(maxsize=32)
def authority_of(pair: tuple[str, str]) -> Authority:
    """Remembered, since loading an RSA key proves its primes."""
    return Authority(Credential(pair[0].encode(), pair[1].encode()))

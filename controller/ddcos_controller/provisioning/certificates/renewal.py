"""Renews one box's certificates, over NETCONF: a pinned host key has no dates, so that way is always open.

A renewed certificate has the same key and names, but for a new host name. The controller trusts it before
the box serves it, and each step may be repeated, so an attempt that is cut short is finished by the next.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from lxml import etree

from ddcos.security.certificates import Certificate
from ddcos.security.pki import Authority, made_by_ddcos
from ddcos_controller.inventory import Inventory, InventoryEntry
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.driver import BoxRefused

_SYSTEM = "urn:ddcos:ddcos-system"
_READ = f'<get><filter type="subtree"><tls xmlns="{_SYSTEM}"/></filter></get>'


@lru_cache(maxsize=16)
def _certificates(pem: str) -> list[Certificate]:
    return Certificate.all_in(pem)


def _text(certificates: list[Certificate]) -> str:
    return b"".join(dict.fromkeys(each.pem for each in certificates)).decode()


@dataclass(frozen=True, slots=True)
class TrustChain:
    """What a gNMI connection to a box rests on."""

    entry: InventoryEntry
    served: Certificate
    intermediates: tuple[Certificate, ...] | None = None
    """Those that the box sends with it, if they were looked at."""

    @property
    def trusted(self) -> list[Certificate]:
        return _certificates(self.entry.ca)

    @property
    def pins(self) -> list[Certificate]:
        """An entry may trust the box's own certificate instead of its CA's."""
        return [each for each in self.trusted if each.has_key_of(self.served)]

    @property
    def anchor(self) -> Certificate | None:
        """The longest-lived CA that can vouch for the box. With an intermediate between, that is any."""
        if self.pins:
            return None
        issuers = [each for each in self.trusted if self.served.is_signed_by(each)]
        return max(issuers or self.trusted, key=lambda each: each.expires)

    @property
    def client(self) -> Certificate | None:
        return Certificate.read(self.entry.client_cert) if self.entry.client_cert else None

    def is_signed_by(self, authority: Authority | None) -> bool:
        return bool(authority and authority.issued(self.served))

    def rests_on(self, authorities: list[Certificate]) -> bool:
        signed = [self.served, *self.pins, *filter(None, [self.client])]
        return any(
            any(each.is_signed_by(authority) for each in signed)
            or any(map(authority.is_same_as, self.trusted))
            for authority in authorities
        )

    def needs_renewal(self, authority: Authority | None, now: datetime) -> bool:
        served, anchor, client = self.served, self.anchor, self.client
        if self.pins not in ([], [served]):
            return True
        if authority and client and not client.lasting and authority.issued(client):
            return True
        if authority and self.is_signed_by(authority):
            if authority.intermediates and self.intermediates not in (None, tuple(authority.intermediates)):
                return True
            return served.due_at(now) or bool(anchor and not anchor.lasting and authority.is_in(anchor))
        # A box that is its own CA renews by its own clock, and needs help only if that is far from ours.
        return made_by_ddcos(served) and (not served.valid_at(now) or bool(anchor and anchor.due_at(now)))


class Renewal:
    def __init__(
        self,
        inventory: Inventory,
        southbound: Southbound,
        installed: Callable[[InventoryEntry, Certificate], Awaitable[None]],
    ) -> None:
        self._inventory = inventory
        self._southbound = southbound
        self._installed = installed

    async def renew(
        self, name: str, hostname: str, entry: InventoryEntry, authority: Authority | None, now: datetime
    ) -> TrustChain:
        """Returns what the box has afterwards."""
        if authority:
            entry = await self._inventory.amend(name, entry, ca=_with_lasting(entry.ca, authority))
        served, client_ca = await self._read(name)
        chain, install = TrustChain(entry, served), {}
        if authority and (lasting := _with_lasting(client_ca, authority)) != client_ca:
            install["client-ca"] = lasting
        if authority and chain.is_signed_by(authority):
            if served.due_at(now):
                served = Certificate.read(authority.renew(served, now=now))
            if served.is_misnamed(name, hostname):
                served = Certificate.read(authority.rename(served, name, hostname))
            if served != chain.served and chain.pins:
                others = [each for each in chain.trusted if each not in chain.pins]
                entry = await self._inventory.amend(name, entry, ca=_text([served, chain.served, *others]))
            if served != chain.served or authority.intermediates:
                install["certificate"] = authority.with_chain(served.pem).decode()
        elif made_by_ddcos(served) and not served.valid_at(now):
            await self._call(name, "renew-certificate", {"valid-at": now.isoformat()})
            served, client_ca = await self._read(name)
        if install:
            await self._call(name, "install-certificate", install)
        await self._installed(entry, served)
        # Whatever is trusted gives way to the box's newer certificate for the same key.
        offered = [served, *(each for each in _certificates(client_ca) if each.lasting)]
        trusted = [next(filter(each.has_key_of, offered), each) for each in _certificates(entry.ca)]
        changes = {} if trusted == _certificates(entry.ca) else {"ca": _text(trusted)}
        if authority and chain.client and not chain.client.lasting and authority.issued(chain.client):
            # The box's clock judges this one, and may say anything.
            changes["client_cert"] = authority.renew(chain.client, lasting=True).decode()
        return TrustChain(await self._inventory.amend(name, entry, **changes), served)

    async def move(
        self, name: str, entry: InventoryEntry, former: list[Certificate], new: Authority, now: datetime
    ) -> TrustChain:
        """From former CAs to a new one. Each side trusts both before either shows the new one's signature.

        The inventory lets go of the old one last, so that a move that is cut short is seen as such.
        """

        def is_old(certificate: Certificate | None) -> bool:
            return bool(certificate and any(map(certificate.is_signed_by, former)))

        def without_former(held: list[Certificate]) -> list[Certificate]:
            return [each for each in held if not any(map(each.is_same_as, former))]

        served, client_ca = await self._read(name)
        chain, anchor = TrustChain(entry, served), Certificate.read(new.lasting_certificate)
        if is_old(served):
            served = Certificate.read(new.renew(served, now=now))
        ours = new.issued(served)
        vouching = [served] if chain.pins else [anchor] * ours
        kept = [each for each in without_former(chain.trusted) if each not in chain.pins]
        if not (trusted := [*vouching, *kept]):
            raise BoxRefused(name, "its certificate is from no CA that the controller knows")
        entry = await self._inventory.amend(name, entry, ca=_text([*chain.trusted, *vouching]))
        client_cas = [each for each in _certificates(client_ca) if not new.is_in(each)] + [anchor]
        install = {"certificate": new.with_chain(served.pem).decode()} if ours else {}
        await self._call(name, "install-certificate", install | {"client-ca": _text(client_cas)})
        await self._installed(entry, served)
        if chain.client and is_old(chain.client):
            renewed = new.renew(chain.client, lasting=True).decode()
            entry = await self._inventory.amend(name, entry, client_cert=renewed)
        await self._call(name, "install-certificate", {"client-ca": _text(without_former(client_cas))})
        return TrustChain(await self._inventory.amend(name, entry, ca=_text(trusted)), served)

    async def _read(self, name: str) -> tuple[Certificate, str]:
        reply = await self._southbound.repeatable_rpc(name, _READ)
        served, client_ca = (
            reply.findtext(f".//{{{_SYSTEM}}}{leaf}") for leaf in ("certificate", "client-ca")
        )
        if not (served and client_ca):
            raise BoxRefused(name, "its agent is of a release that cannot take one; upgrade it")
        return Certificate.read(served), client_ca

    async def _call(self, name: str, rpc: str, leaves: dict[str, str]) -> None:
        request = etree.Element(f"{{{_SYSTEM}}}{rpc}")
        for leaf, value in leaves.items():
            etree.SubElement(request, f"{{{_SYSTEM}}}{leaf}").text = value
        await self._southbound.repeatable_rpc(name, etree.tostring(request, encoding="unicode"))


def _with_lasting(pem: str, authority: Authority) -> str:
    """These CAs, with the authority's own certificate in its lasting form."""
    held, lasting = _certificates(pem), Certificate.read(authority.lasting_certificate)
    wanted = [lasting if authority.is_in(each) and not each.lasting else each for each in held]
    return pem if wanted == held else _text(wanted)

"""The controller's own certificates: those in files, and those of provisioning, which are in the store."""

import logging
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from ddcos.base.errors import BadInput, Refused
from ddcos.security.certificates import Certificate
from ddcos.security.pki import Authority
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.inventory import InventoryEntry
from ddcos_controller.provisioning.certificates.expiry import Expiry
from ddcos_controller.provisioning.registry import Registry, ZtpConfig
from ddcos_controller.provisioning.settings import authority_of

MAX_AUTHORITIES = 16
_CONTROLLER = "controller"

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _ApiFiles:
    context: ssl.SSLContext
    certificate: Path
    key: Path
    tried: tuple[bytes, bytes] | None = None


class OwnCertificates:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._api: _ApiFiles | None = None
        self._from_files: dict[str, Expiry] = {}

    @property
    def authorities(self) -> list[Authority]:
        """All whose key the controller has."""
        settings = self._registry.settings
        return [authority_of(pair) for pair in (settings.ca, *settings.renewing_cas) if pair]

    @property
    def former(self) -> list[Certificate]:
        """Those that `authority` has replaced."""
        return [Certificate.read(text) for text in self._registry.settings.former_cas]

    @property
    def authority(self) -> Authority | None:
        """The one that signs new boxes' certificates."""
        return self.authorities[0] if self._registry.settings.ca else None

    def issuer_of(self, certificate: Certificate | None) -> Authority | None:
        return next((each for each in self.authorities if certificate and each.issued(certificate)), None)

    async def renew_with(self, caller: Caller, authority: Authority | None, dry_run: bool) -> None:
        """Adds a CA, in the place of an earlier certificate for its key. None forgets all that were added."""
        registry = self._registry
        async with registry.editing():
            held, wanted = registry.settings.renewing_cas, []
            if authority:
                authority.require_fit_to_sign()
                wanted = [pair for pair in held if not authority.is_in(authority_of(pair).own)]
                wanted.append((authority.certificate.decode(), authority.credential.key.decode()))
            if len(wanted) > MAX_AUTHORITIES:
                raise Refused(f"the controller renews with at most {MAX_AUTHORITIES} CAs; see --forget-cas")
            if set(wanted) != set(held) and not dry_run:
                record = audited(
                    caller, "add a CA for renewals" if authority else "forget the CAs for renewals"
                )
                await registry.write(record, settings=replace(registry.settings, renewing_cas=tuple(wanted)))

    def serve_api_from(self, context: ssl.SSLContext, certificate: Path, key: Path) -> None:
        self._api = _ApiFiles(context, certificate, key)
        self.follow_files()

    def reach_etcd_with(self, ca: Path | None, certificate: Path | None) -> None:
        """These are read once, at the start."""
        for use, file, read in (
            ("etcd CA", ca, _longest_lived),
            ("etcd client", certificate, Certificate.read),
        ):
            if file:
                remedy = f"replace {file}, and restart each replica in turn"
                self._from_files[use] = Expiry(_CONTROLLER, use, read(file.read_bytes()), remedy)

    def follow_files(self) -> None:
        """The API takes new files without a restart, once they fit together."""
        if not (api := self._api):
            return
        try:
            contents = api.certificate.read_bytes(), api.key.read_bytes()
        except OSError:
            return
        if contents == api.tried:
            return
        api.tried = contents
        try:
            # Tried apart first: a context that refuses the key has already taken the certificate.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), api.context):
                context.load_cert_chain(api.certificate, api.key, password="")
            remedy = f"replace {api.certificate} and {api.key}, which needs no restart"
            self._from_files["API"] = Expiry(_CONTROLLER, "API", Certificate.read(contents[0]), remedy)
        except (OSError, BadInput):
            log.warning(
                "%s and %s do not fit together; the earlier ones stay in use", api.certificate, api.key
            )

    def expiries(self) -> Iterator[Expiry]:
        yield from self._from_files.values()
        listener, remedy = self._registry.settings.listener, "give a new one for the same key to"
        for number, authority in enumerate(self.authorities, 1):
            signs = authority is self.authority
            command = "ddcos ztp ca --cert --key" if signs else "ddcos certificates --ca-cert --ca-key"
            yield Expiry(
                _CONTROLLER,
                "provisioning CA" if signs else f"renewal CA {number}",
                authority.own,
                f"{remedy} '{command}', and to the boxes' other clients",
                authority.made_by_ddcos,
            )
        if listener:
            remedy, served = "give a new one to 'ddcos ztp serve'", Certificate.read(listener.certificate)
            yield Expiry(_CONTROLLER, "provisioning", served, remedy, bool(self.issuer_of(served)))
            yield Expiry(_CONTROLLER, "device CA", _longest_lived(listener.device_ca), remedy)

    async def renew(self, now: datetime) -> None:
        registry = self._registry
        if self._renewed(now) != registry.settings:
            async with registry.editing():
                await registry.write(settings=self._renewed(now))

    def _renewed(self, now: datetime) -> ZtpConfig:
        settings = self._registry.settings
        settings = replace(
            settings,
            ca=self._lasting(settings.ca) if settings.ca else None,
            renewing_cas=tuple(map(self._lasting, settings.renewing_cas)),
        )
        if listener := settings.listener:
            served, *rest = Certificate.all_in(listener.certificate)
            if served.due_at(now) and (authority := self.issuer_of(served)):
                chain = authority.renew(served, now=now) + b"".join(each.pem for each in rest)
                settings = replace(settings, listener=replace(listener, certificate=chain.decode()))
        return settings

    def _lasting(self, pair: tuple[str, str]) -> tuple[str, str]:
        """A site's own CA keeps the dates that the site gave it."""
        authority = next(each for each in self.authorities if each.certificate.decode() == pair[0])
        return (authority.lasting_certificate.decode(), pair[1]) if authority.made_by_ddcos else pair

    async def note_installed(self, entry: InventoryEntry, served: Certificate) -> None:
        """A provisioned box names its certificate at each start, and is known by it."""
        registry, text = self._registry, served.pem.decode()
        if not registry.device(entry.serial):
            return
        async with registry.editing():
            device = registry.device(entry.serial)
            if device and device.certificate not in ("", text):
                known = Certificate.read(device.certificate)
                if known.has_key_of(served) and device.address in served.hosts:
                    await registry.write(devices=[replace(device, certificate=text)])


def _longest_lived(bundle: bytes | str) -> Certificate:
    """A bundle often keeps an old CA beside its successor."""
    return max(Certificate.all_in(bundle), key=lambda each: each.expires)

"""Answers a box's claim with its name and credentials, and puts it in the inventory once its agent serves."""

import hashlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import NoReturn

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from msgspec.structs import replace

from ddcos.base.errors import BadInput, Refused
from ddcos.gnmi.errors import GnmiError
from ddcos.releases import token_digest
from ddcos.security.certificates import Certificate
from ddcos.security.passwords import hash_password, new_password
from ddcos.security.pki import Authority
from ddcos.security.users import User, UserRole
from ddcos.ztp.messages import Claim, Enrolled, Grant, Held, Ready
from ddcos.ztp.serials import checked_serial, serial_key
from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.errors import Forbidden, Stale, Unavailable
from ddcos_controller.intent.revisions import Revisions
from ddcos_controller.inventory import Inventory, InventoryEntry
from ddcos_controller.provisioning.registry import Device, Registry, ZtpStage
from ddcos_controller.provisioning.service_hold import HOLD_PATH
from ddcos_controller.provisioning.settings import authority
from ddcos_controller.provisioning.status import why_held
from ddcos_controller.rollout.logins import LOGIN
from ddcos_controller.southbound.connections import gnmi_client
from ddcos_controller.store.watch_cache import WatchCache

MAX_HELD = 4096


class Enrolment:
    """In each call, `serial` is the one that the device certificate proves, and `address` the peer's."""

    def __init__(
        self,
        cache: WatchCache,
        inventory: Inventory,
        revisions: Revisions,
        registry: Registry,
        install_token: Callable[[str], Awaitable[str]],
    ) -> None:
        self._cache = cache
        self._inventory = inventory
        self._revisions = revisions
        self._registry = registry
        self._install_token = install_token

    async def claim(
        self, serial: str, address: str, claim: Claim, hung_up: Callable[[], Awaitable[bool]]
    ) -> Grant | Held:
        """A held box may wait for news. One that has gone meanwhile is granted nothing."""
        registry = self._registry
        answer = await self._claim(checked_serial(serial), address, claim)
        if isinstance(answer, Held) and claim.wait_s:

            def news() -> bool:
                device = registry.device(serial)
                return not device or device.stage is not ZtpStage.HELD or not self._why_held(device)

            if await self._cache.changed.until(news, claim.wait_s) and not await hung_up():
                return await self._claim(serial, address, claim)
        return answer

    def _why_held(self, device: Device) -> str | None:
        running = self._revisions.running
        return why_held(device, self._registry, running.plan if running else None)

    async def _claim(self, serial: str, address: str, claim: Claim) -> Grant | Held:
        registry, fingerprint = self._registry, _fingerprint(claim)
        async with registry.editing():
            known = registry.device(serial)
            device = known or Device(serial, ZtpStage.HELD, datetime.now(UTC))
            held = (each.stage is ZtpStage.HELD for each in registry.devices.values())
            if not known and sum(held) >= MAX_HELD:
                raise Unavailable(f"{MAX_HELD} serials are held already; approve or forget some")
            if serial_key(claim.serial) != serial_key(serial):
                reason = f"the device certificate is for serial {serial}, but the box says {claim.serial!r}"
                await self._refuse(device, address, Forbidden(f"{reason}; give it its own factory material"))
            await self._require_free(device, address, fingerprint)
            if not device.claimed:
                device = replace(
                    device, platform=claim.platform, address=address, neighbours=claim.neighbours
                )
                if waiting_for := self._why_held(device):
                    if device != known:
                        record = {} if known else audited(_caller(device), f"hold serial {serial}")
                        await registry.write(record, devices=[device])
                    return Held(waiting_for)
                device = replace(
                    device,
                    stage=ZtpStage.CLAIMED,
                    since=datetime.now(UTC),
                    name=registry.listed[serial_key(serial)].name,
                    neighbours=(),
                    fingerprint=fingerprint,
                    host_key=claim.host_key,
                    password=new_password(),
                )
            signer = await authority(registry)
            if not _certified(device, address):
                others = ["localhost"] if ip_address(address).is_loopback else []
                issued = signer.sign_request(claim.request.encode(), device.name, [address, *others])
                if hostname := self._revisions.hostnames.by_slot.get(device.name):
                    issued = signer.rename(Certificate.read(issued), device.name, hostname)
                device = replace(device, address=address, certificate=issued.decode())
                record = audited(_caller(device), f"claim {device.name}", "ok", f"serial {serial}")
                await registry.write(record, devices=[device])
        given = (user for user in registry.settings.users if user.name not in registry.settings.withheld)
        users = (User(LOGIN, UserRole.ADMIN, hash_password(device.password)), *given)
        certificate = device.certificate.encode()
        if signer.issued(Certificate.read(certificate)):
            certificate = signer.with_chain(certificate)
        installer = token_digest(await self._install_token(device.host_key))
        return Grant(device.name, certificate.decode(), signer.lasting_certificate.decode(), users, installer)

    async def _require_free(self, device: Device, address: str, fingerprint: str) -> None:
        serial = device.serial
        if device.stage is ZtpStage.RETIRED:
            reason = f"serial {serial} was replaced as {device.name}; to use it again, wipe it and approve it"
        elif fingerprint in device.revoked:
            reason = f"the keys of serial {serial} were revoked; empty its state folder"
        elif fingerprint != device.fingerprint and (name := self._registry.held_by(serial)):
            reason = (
                f"serial {serial} is already claimed by {name}, with other keys; "
                f"if that box was wiped, run 'ddcos replace {name} --serial {serial}'"
            )
        else:
            return
        await self._refuse(device, address, Refused(reason))

    async def _refuse(self, device: Device, address: str, error: Refused) -> NoReturn:
        """A box goes on asking, so the same refusal is recorded once."""
        if (refusal := f"from {address}: {error}") != device.refusal:
            caller = Caller(f"serial {device.serial}", source=address)
            record = audited(caller, f"claim serial {device.serial}", "refused", str(error))
            await self._registry.write(record, devices=[replace(device, refusal=refusal)])
        raise error

    async def ready(self, serial: str, address: str, ready: Ready) -> Enrolled:
        registry, inventory = self._registry, self._inventory
        async with registry.editing():
            device = self._certified_device(serial, address, ready)
            entry = _entry(device, ready, await authority(registry), inventory.boxes.get(device.name))
        trouble = await _keep_out_of_service(entry) if device.stage is ZtpStage.CLAIMED else ""
        async with registry.editing():
            # It may have been replaced while it was being called.
            device = self._certified_device(serial, address, ready)
            if trouble:
                if trouble != device.trouble:
                    await registry.write(devices=[replace(device, trouble=trouble)])
                raise Unavailable(trouble)
            if device.stage is ZtpStage.READY and device.name not in inventory.boxes:
                raise Refused(
                    f"{device.name} was removed from the inventory; to bring it back, "
                    f"run 'ddcos ztp forget {serial}', wipe the box, and approve it again"
                )
            record = {}
            if await inventory.put({device.name: entry}):
                record = audited(_caller(device), f"register {device.name}", "ok", f"serial {serial}")
            if device.stage is ZtpStage.CLAIMED:
                device = replace(device, stage=ZtpStage.ENROLLED, since=datetime.now(UTC), trouble="")
            if record or device != registry.device(serial):
                await registry.write(record, devices=[device])
        return Enrolled(device.name)

    def _certified_device(self, serial: str, address: str, ready: Ready) -> Device:
        device = self._registry.device(serial)
        if not (
            device and _begins_with(ready.certificate, device.certificate) and _certified(device, address)
        ):
            raise Stale(f"that is not the certificate of serial {serial} at {address}; claim again")
        holder = self._registry.holders()[device.name]
        if serial_key(holder) != serial_key(serial):
            raise Refused(f"{device.name} is now the box with serial {holder}")
        return device


def _begins_with(chain: str, certificate: str) -> bool:
    words = certificate.split()
    return chain.split()[: len(words)] == words


def _caller(device: Device) -> Caller:
    return Caller(f"serial {device.serial}", source=device.address)


def _fingerprint(claim: Claim) -> str:
    """Of both public keys. A box's certificate is public, so the request must prove that it has the key."""
    try:
        request = x509.load_pem_x509_csr(claim.request.encode())
        host_key = serialization.load_ssh_public_key(claim.host_key.encode())
        keys, signed = (request.public_key(), host_key), request.is_signature_valid
    except (ValueError, UnsupportedAlgorithm):
        signed = False
    if not signed:
        raise BadInput("a claim needs a signed PKCS #10 `request` in PEM, and a `host_key` as in a .pub file")
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(b"".join(key.public_bytes(*form) for key in keys)).hexdigest()


def _certified(device: Device, address: str) -> bool:
    if not device.certificate or device.address != address:
        return False
    return not Certificate.read(device.certificate).due_at(datetime.now(UTC))


def _entry(device: Device, ready: Ready, signer: Authority, old: InventoryEntry | None) -> InventoryEntry:
    client_cert, client_key = (old.client_cert, old.client_key) if old else (None, None)
    if ready.require_client_certificate and not (client_cert and old and old.ca == device.certificate):
        # It gets the controller through TLS. It names no user, so it logs in nowhere.
        client = signer.issue_client(f"controller of {device.name}", lasting=True)
        client_cert, client_key = client.certificate.decode(), client.key.decode()
    return InventoryEntry(
        serial=device.serial,
        host=device.address,
        netconf_port=ready.netconf_port,
        gnmi_port=ready.gnmi_port,
        metrics_port=ready.metrics_port,
        host_key=device.host_key,
        username=LOGIN,
        password=device.password,
        # Its own certificate, not the CA's: the box that it replaced has one for the same name and address.
        ca=device.certificate,
        client_cert=client_cert,
        client_key=client_key,
    )


async def _keep_out_of_service(box: InventoryEntry) -> str:
    """Done before the box is in the inventory, where a rollout would find it. Returns why it failed."""
    try:
        async with gnmi_client(box) as client:
            await client.set(update=[(HOLD_PATH, True)])
    except GnmiError as error:
        return (
            f"its agent does not answer gNMI at {box.host} port {box.gnmi_port} ({error.code.name.lower()})"
        )
    return ""

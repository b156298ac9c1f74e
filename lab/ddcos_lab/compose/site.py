"""Generates a site's secrets. Each service gets a folder beside the lab's, with only what it needs."""

import secrets
from pathlib import Path
from typing import Any

import msgspec

from ddcos.base.errors import BadInput
from ddcos.fabric.plan.planner import Fabric
from ddcos.security.files import write_private
from ddcos.security.passwords import hash_password, new_password
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos.security.users import User, UserRole
from ddcos_agent.folder import Credentials, StateFolder, prepare_folder
from ddcos_controller.access.tokens import new_secret
from ddcos_lab.state import folder
from ddcos_lab.state.folder import HOST, USERNAME, lab_serial

CONTROLLERS = ("controller-1", "controller-2")
_SITE_FILE = "site.json"
_SCRAPER = "prometheus"
_STORE_CA = "etcd-ca.crt"


class SiteBox(msgspec.Struct, frozen=True):
    serial: str
    host_key: str


class Site(msgspec.Struct, frozen=True):
    intent: dict[str, Any]
    password: str
    token: str
    read_token: str
    boxes: dict[str, SiteBox]


def is_prepared(lab: Path) -> bool:
    return (lab / _SITE_FILE).exists()


def load_site(lab: Path) -> Site:
    try:
        return msgspec.json.decode((lab / _SITE_FILE).read_bytes(), type=Site)
    except OSError as error:
        raise BadInput(
            f"cannot read {error.filename}: {error.strerror}; run 'ddcos lab compose prepare FILE' first"
        ) from None
    except msgspec.DecodeError as error:
        raise BadInput(f"{lab / _SITE_FILE} is damaged ({error}); restore it from a copy") from None


def _users(password: str, scraper_password: str) -> tuple[User, ...]:
    return (
        User(USERNAME, UserRole.ADMIN, hash_password(password)),
        User(_SCRAPER, UserRole.READ_ONLY, hash_password(scraper_password)),
    )


def _equip(lab: Path, name: str, authority: Authority, users: tuple[User, ...]) -> str:
    """Gives a box all that it starts with, and returns its public host key."""
    own, host_key, tls = lab.parent / name, new_host_key(), authority.issue_server(name, [HOST])
    prepare_folder(own, Credentials(host_key, tls.certificate, tls.key, authority.certificate, users))
    return public_host_key(host_key)


def prepare_site(lab: Path, fabric: Fabric) -> None:
    """The site's own file is written last, so a run that was cut short is simply made again."""
    folder.create(lab)
    if any(StateFolder(lab.parent / name).datastore.exists() for name in fabric.boxes):
        raise BadInput(f"{lab / _SITE_FILE} is missing, though the boxes have run; restore it from a copy")
    state, authority = lab.parent, Authority.open(lab / "pki")
    password, scraper_password = new_password(), new_password()
    token, read_token = new_secret(), new_secret()
    users, boxes = _users(password, scraper_password), {}
    for name, box in fabric.boxes.items():
        boxes[name] = SiteBox(lab_serial(box.switch_id), _equip(lab, name, authority, users))
    for name in CONTROLLERS:
        write_private(state / name / "admin.token", token + "\n")
        write_private(state / name / "read.token", read_token + "\n")
    write_private(state / "prometheus" / "read.token", read_token + "\n")
    write_private(state / "prometheus" / "box.password", scraper_password + "\n")
    write_private(state / "grafana" / "admin.password", new_password() + "\n")
    site = Site(fabric.intent.document(), password, token, read_token, boxes)
    write_private(lab / _SITE_FILE, msgspec.json.encode(site))


def complete_site(lab: Path, repair: bool = False) -> None:
    """At every start. Gives the services what a site that an earlier release prepared lacks."""
    state, site = lab.parent, load_site(lab)
    if not (lab / "pki" / "ca.key").exists():
        raise BadInput(f"{lab / 'pki' / 'ca.key'} is missing; restore it from a copy")
    for name in site.boxes:
        if StateFolder(state / name).prepared:
            continue
        if not repair:
            raise BadInput(
                f"{state / name} is empty, though it was prepared; restore that volume from a copy, or make "
                "it a blank box with 'docker compose run prepare ddcos lab compose prepare --repair "
                "/etc/ddcos/fabric.yaml'"
            )
        scraper_password = (state / "prometheus" / "box.password").read_text().strip()
        _equip(lab, name, Authority.open(lab / "pki"), _users(site.password, scraper_password))
    if not (trusted := state / "prometheus" / "box-ca.crt").exists():
        write_private(trusted, Authority.open(lab / "pki").certificate)
    if not (state / "etcd" / _STORE_CA).exists():
        _prepare_store(state)
    _share_encryption_key(state)


def _share_encryption_key(state: Path) -> None:
    """A controller refuses a key that is not its store's, so a lost one is never replaced unnoticed."""
    files = [state / name / "encryption.key" for name in CONTROLLERS]
    held = [file.read_text() for file in files if file.exists()]
    key = held[0] if held else secrets.token_urlsafe(32) + "\n"
    for file in files:
        if not file.exists():
            write_private(file, key)


def _prepare_store(state: Path) -> None:
    """etcd has an authority of its own. Its key is not kept, so its certificates never expire."""
    authority, etcd = Authority.create("ddcos store CA"), state / "etcd"
    authority.issue_server("etcd", [HOST], lasting=True).save(
        etcd / "etcd-server.crt", etcd / "etcd-server.key"
    )
    for name in (*CONTROLLERS, "etcd"):
        client = authority.issue_client(name, lasting=True)
        client.save(state / name / "etcd-client.crt", state / name / "etcd-client.key")
        write_private(state / name / _STORE_CA, authority.certificate)

"""Generates a site's secrets. Each service gets a folder beside the lab's, with only what it needs."""

import secrets
from pathlib import Path
from typing import Any

import msgspec

from ddcos.errors import BadInput
from ddcos.fabric.planner import Fabric
from ddcos.security.files import write_private
from ddcos.security.passwords import hash_password, new_password
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos.security.users import Role, User
from ddcos_agent.folder import Credentials, prepare_folder
from ddcos_controller.tokens import new_secret
from ddcos_lab import folder
from ddcos_lab.folder import HOST, USERNAME, lab_serial

CONTROLLERS = ("controller-1", "controller-2")
_SITE_FILE = "site.json"
_SCRAPER = "prometheus"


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
        raise BadInput(
            f"{lab / _SITE_FILE} is damaged ({error}); start anew with 'docker compose down --volumes'"
        ) from None


def chip_secret(lab: Path, box: str) -> Path:
    """The hardware's copy."""
    return lab / "chips" / f"{box}.secret"


def prepare_site(lab: Path, fabric: Fabric) -> None:
    """The site's own file is written last, so a run that was cut short is simply made again."""
    folder.create(lab)
    state, authority = lab.parent, Authority.open(lab / "pki")
    password, scraper_password = new_password(), new_password()
    token, read_token = new_secret(), new_secret()
    users = (
        User(USERNAME, Role.ADMIN, hash_password(password)),
        User(_SCRAPER, Role.READ_ONLY, hash_password(scraper_password)),
    )
    boxes = {}
    for name, box in fabric.boxes.items():
        host_key, tls = new_host_key(), authority.issue_server(name, [HOST])
        prepare_folder(
            state / name, Credentials(host_key, tls.certificate, tls.key, authority.certificate, users)
        )
        secret = secrets.token_hex(32)
        write_private(state / name / "chip.secret", secret)
        write_private(chip_secret(lab, name), secret)
        boxes[name] = SiteBox(lab_serial(box.switch_id), public_host_key(host_key))
    for name in CONTROLLERS:
        write_private(state / name / "admin.token", token + "\n")
        write_private(state / name / "read.token", read_token + "\n")
    _prepare_store(state)
    write_private(state / "prometheus" / "read.token", read_token + "\n")
    write_private(state / "prometheus" / "box.password", scraper_password + "\n")
    write_private(state / "grafana" / "admin.password", new_password() + "\n")
    site = Site(fabric.intent.document(), password, token, read_token, boxes)
    write_private(lab / _SITE_FILE, msgspec.json.encode(site))


def _prepare_store(state: Path) -> None:
    """etcd holds the boxes' passwords, so it has an authority of its own, whose key is not kept."""
    authority, etcd = Authority.create("ddcos store CA"), state / "etcd"
    authority.issue_server("etcd", [HOST]).save(etcd / "server.crt", etcd / "server.key")
    for name in ("etcd", *CONTROLLERS):
        write_private(state / name / "store-ca.crt", authority.certificate)
        authority.issue_client(name).save(state / name / "store.crt", state / name / "store.key")

"""`ddcos agent --repair`: makes a damaged folder fit to start from. What it replaces is kept."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from ddcos.base.errors import BadInput
from ddcos.config.datastore.storage import Storage, Unreadable
from ddcos.models import box_schema
from ddcos.security.certificates import Certificate
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos.security.users import User
from ddcos_agent.certificates.own_authority import ADMIN, PASSWORD_FILE, new_admin, new_identity
from ddcos_agent.folder import DamagedFolder, StateFolder
from ddcos_agent.provisioning.keys import CLAIM_AGAIN_FILE, KEYS_FILE, keys_are_whole, save_keys


def repair(folder: StateFolder) -> Iterator[str]:
    """Yields a sentence for each thing done."""
    provisioned = (folder.path / KEYS_FILE).exists()
    claim_again = False
    if is_damaged(lambda: folder.read_users(folder.new_users)):
        yield f"{folder.new_users.name} is now in {folder.set_aside(folder.new_users)}."
    yield from repair_configuration(folder)
    if folder.blank_start.exists() and not folder.read_users(folder.new_users):
        claim_again = provisioned
        if not provisioned:
            folder.add_users((new_admin(folder),))
            yield (
                f"No user is known, so {ADMIN} has a new password, in {folder.path / PASSWORD_FILE}; "
                "put it in the controller's inventory."
            )
    if provisioned and keys_are_whole(folder):
        for check, files in (
            (folder.read_host_key, [folder.host_key]),
            (folder.read_tls, [folder.tls_certificate, folder.tls_key, folder.ca]),
        ):
            if is_damaged(check):
                claim_again = True
                yield _kept(folder, files)
    else:
        yield from _repair_keys(folder)
        if provisioned:
            yield _kept(folder, [folder.path / KEYS_FILE])
            save_keys(folder, folder.read_host_key(), folder.read_tls()[1])
    if claim_again:
        folder.write(folder.path / CLAIM_AGAIN_FILE, "")
        yield "At its next start the box asks the controller for its credentials again."
    folder.hand_over()


def is_damaged(check: Callable[[], object]) -> bool:
    try:
        check()
    except (DamagedFolder, Unreadable):
        return True
    return False


def repair_configuration(folder: StateFolder) -> Iterator[str]:
    def check() -> None:
        folder.require_configuration()
        folder.read_allocations()  # without them its jobs' ports would be open, so it starts blank
        running, _ = Storage(box_schema(), folder.datastore).load()
        if not running and not folder.expects_no_configuration:
            raise folder.no_configuration()

    if not is_damaged(check):
        return
    users: tuple[User, ...] = ()
    with contextlib.suppress(DamagedFolder):
        users = folder.read_users(folder.saved_users)
    folder.add_users((*users, *folder.read_users(folder.new_users)))
    folder.write(folder.blank_start, "")
    yield _kept(
        folder, [folder.datastore, folder.path / f"{folder.datastore.name}-journal", folder.allocations]
    )
    with_users = f", with the users {', '.join(user.name for user in users)}" if users else ""
    yield f"The box will start blank{with_users}; a controller that has it in its intent configures it."


def _repair_keys(folder: StateFolder) -> Iterator[str]:
    if is_damaged(folder.read_host_key):
        yield _kept(folder, [folder.host_key])
        folder.write(folder.host_key, host_key := new_host_key())
        yield f"The box has a new host key; put it in the controller's inventory: {public_host_key(host_key)}"
    if not is_damaged(folder.read_tls):
        return
    if is_damaged(lambda: folder.read(folder.ca, Certificate.read)):
        yield _kept(folder, [folder.ca])
    try:
        same_authority = folder.ca_key.exists() and bool(Authority.open(folder.path))
    except BadInput:
        same_authority = False
    if not is_damaged(folder.read_tls):
        return
    hosts: list[str] = []
    with contextlib.suppress(DamagedFolder):
        hosts = Certificate.read(folder.read(folder.tls_certificate, Certificate.read)).hosts
    replaced = [folder.tls_certificate, folder.tls_key, folder.path / "admin.crt", folder.path / "admin.key"]
    yield _kept(folder, replaced if same_authority else [*replaced, folder.ca, folder.ca_key])
    server, _ = new_identity(folder, hosts)
    server.save(folder.tls_certificate, folder.tls_key)
    yield "The box has a new certificate" + (
        "." if same_authority else f", from a CA of its own; put {folder.ca} in the controller's inventory."
    )


def _kept(folder: StateFolder, files: list[Path]) -> str:
    if names := [file.name for file in files if file.exists()]:
        return f"Moved {', '.join(names)} to {folder.set_aside(*files)}."
    return f"{files[0].name} was missing."

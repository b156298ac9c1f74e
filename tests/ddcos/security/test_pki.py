import os
import subprocess

import pytest

from ddcos.base.errors import BadInput
from ddcos.security.files import write_private
from ddcos.security.pki import Authority, Credential, new_host_key, new_request, public_host_key
from tests.support import require


@pytest.fixture
def accepted(tmp_path):
    def by_openssl(certificate, *options):
        command = [require("openssl"), "verify", "-x509_strict", "-CAfile", tmp_path / "ca.crt", *options]
        return subprocess.run(command, input=certificate, capture_output=True).returncode == 0

    return by_openssl


def test_box_certificate_is_valid_for_its_name_and_address_and_cannot_log_in(tmp_path, accepted):
    Authority.open(tmp_path)
    box = Authority.open(tmp_path).issue_server("ncp-1-1", ["127.0.0.1", "::1"]).certificate
    assert accepted(box, "-purpose", "sslserver", "-verify_hostname", "ncp-1-1")
    assert accepted(box, "-verify_ip", "127.0.0.1")
    assert accepted(box, "-verify_ip", "::1")
    assert not accepted(box, "-verify_hostname", "ncp-1-2")
    assert not accepted(box, "-purpose", "sslclient")


def test_client_certificate_cannot_pose_as_a_box(tmp_path, accepted):
    client = Authority.open(tmp_path).issue_client("admin").certificate
    assert accepted(client, "-purpose", "sslclient")
    assert not accepted(client, "-purpose", "sslserver")
    assert not accepted(Authority.create().issue_client("admin").certificate)


def test_signed_request_gets_the_names_that_the_signer_chose(tmp_path, accepted):
    ca = Authority.open(tmp_path)
    certificate = ca.sign_request(new_request("controller")[0], "ncp-1-1", ["192.0.2.1"])
    assert accepted(certificate, "-verify_hostname", "ncp-1-1")
    assert not accepted(certificate, "-verify_hostname", "controller")
    with pytest.raises(BadInput, match="ncp-1-1"):
        ca.sign_request(b"junk", "ncp-1-1")


def test_authority_refuses_a_key_that_is_not_its_own():
    with pytest.raises(BadInput, match="key of its certificate"):
        Authority(Credential(Authority.create().certificate, Authority.create().credential.key))


def test_openssh_reads_a_host_key_as_written(tmp_path):
    key, path = new_host_key(), tmp_path / "keys" / "host"
    write_private(path, key)
    printed = subprocess.check_output([require("ssh-keygen"), "-y", "-f", path], text=True)
    assert printed.strip() == public_host_key(key)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_failed_write_leaves_the_old_secret_and_no_litter(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_private(tmp_path / "secret", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_private(tmp_path / "secret", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"secret": "old"}

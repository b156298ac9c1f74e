"""A wall clock that a test can step, for child processes, and certificates as other issuers date them."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from ddcos.security.files import write_private
from ddcos.security.pki import Authority, Credential
from tests.support import missing

YEAR = 365


class WallClock:
    """libfaketime. As when a real clock is set, the monotonic one goes on."""

    def __init__(self, file, days=0):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        self._file = file
        self.environment = {
            "LD_PRELOAD": str(library or missing("libfaketime is not installed")),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        self.set(days)

    def set(self, days):
        self.days = days
        write_private(self._file, f"{days:+d}d\n")

    @property
    def now(self):
        return datetime.fromtimestamp(time.time(), UTC) + timedelta(days=self.days)


def dated(certificate, signer_key, first_day, last_day):
    """The same certificate, valid between these days from today."""
    old, today = x509.load_pem_x509_certificate(certificate), datetime.now(UTC)
    dates = (today + timedelta(days=day) for day in (first_day, last_day))
    builder = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), x509.random_serial_number(), *dates, list(old.extensions)
    )
    signed = builder.sign(serialization.load_pem_private_key(signer_key, None), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def dated_authority(name="ddcos fabric CA", first_day=-1, last_day=10 * YEAR):
    """By default, as release 0.1.0 made one."""
    made = Authority.create(name).credential
    return Authority(Credential(dated(made.certificate, made.key, first_day, last_day), made.key))


def dated_credential(authority, credential, first_day=-1, last_day=825):
    return Credential(
        dated(credential.certificate, authority.credential.key, first_day, last_day), credential.key
    )

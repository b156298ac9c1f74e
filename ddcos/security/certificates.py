"""What a certificate says: its dates, its names and its key."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from ddcos.base.errors import BadInput

NO_CHECK_TIME = 0x200000
"""OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which the ssl module has no name for."""

BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
"""Where every certificate of ours begins, so that no clock is too early for one."""
NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
"""RFC 5280 §4.1.2.5: no expiry."""
RENEW_WITHIN = timedelta(days=365)


@dataclass(frozen=True, slots=True)
class Certificate:
    parsed: x509.Certificate

    @classmethod
    def all_in(cls, pem: bytes | str) -> list[Self]:
        try:
            found = x509.load_pem_x509_certificates(pem.encode() if isinstance(pem, str) else pem)
        except (ValueError, x509.InvalidVersion):
            raise BadInput("it is not a certificate in PEM") from None
        return [cls(each) for each in found]

    @classmethod
    def read(cls, pem: bytes | str) -> Self:
        """The first of a chain."""
        return cls.all_in(pem)[0]

    @property
    def pem(self) -> bytes:
        return self.parsed.public_bytes(serialization.Encoding.PEM)

    @property
    def begins(self) -> datetime:
        return self.parsed.not_valid_before_utc

    @property
    def expires(self) -> datetime:
        return self.parsed.not_valid_after_utc

    @property
    def lasting(self) -> bool:
        """Valid whatever a clock says."""
        return (self.begins, self.expires) == (BEGINNING, NEVER)

    def valid_at(self, now: datetime) -> bool:
        return self.begins <= now < self.expires

    def due_at(self, now: datetime) -> bool:
        """Whether it should be renewed."""
        return now < self.begins or self.expires - now < RENEW_WITHIN

    @property
    def hosts(self) -> list[str]:
        """The names and addresses that it is valid for."""
        return [
            str(name.value)
            for extension in self.parsed.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
            if isinstance(name, x509.DNSName | x509.IPAddress)
        ]

    @property
    def common_name(self) -> str:
        names = self.parsed.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return str(names[0].value) if names else ""

    def is_misnamed(self, slot: str, hostname: str) -> bool:
        """Whether it was issued to this slot under another name. One with the site's own names never is."""
        return self.common_name != hostname and any(each.value == slot for each in self.parsed.subject)

    def has_key(self, public_key: object) -> bool:
        try:
            return self.parsed.public_key() == public_key
        except (ValueError, UnsupportedAlgorithm):  # a site's bundle of CAs may hold anything
            return False

    def has_key_of(self, other: "Certificate") -> bool:
        try:
            return self.has_key(other.parsed.public_key())
        except (ValueError, UnsupportedAlgorithm):
            return False

    def is_same_as(self, other: "Certificate") -> bool:
        """Of one name and key, whatever their dates and issuers."""
        return self.parsed.subject == other.parsed.subject and self.has_key_of(other)

    def is_signed_by(self, issuer: "Certificate") -> bool:
        try:
            self.parsed.verify_directly_issued_by(issuer.parsed)
        except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
            return False
        return True

    def fits(self, key_pem: bytes) -> bool:
        try:
            key = serialization.load_pem_private_key(key_pem, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise BadInput("it is not an unencrypted private key in PEM") from None
        return key.public_key() == self.parsed.public_key()

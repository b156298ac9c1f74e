"""A fabric's certificate authority and SSH host keys. Our own keys are P-256 and Ed25519, which are cheap."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ddcos.base.errors import BadInput
from ddcos.security.certificates import BEGINNING, NEVER, Certificate
from ddcos.security.files import write_private

_PEM = serialization.Encoding.PEM
_LIFETIME = timedelta(days=825)
_MIN_RSA_BITS = 2048
_FABRIC_CA = "ddcos fabric CA"


@dataclass(frozen=True, slots=True)
class Credential:
    """A certificate and its private key, in PEM."""

    certificate: bytes
    key: bytes = field(repr=False)

    def save(self, certificate_path: Path, key_path: Path) -> None:
        write_private(key_path, self.key)
        write_private(certificate_path, self.certificate)

    @classmethod
    def load(cls, certificate_path: Path, key_path: Path) -> Self:
        try:
            return cls(certificate_path.read_bytes(), key_path.read_bytes())
        except OSError as error:
            raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None


class Authority:
    """Its certificate file may also hold the CAs above it, in any order."""

    def __init__(self, credential: Credential) -> None:
        try:
            held = Certificate.all_in(credential.certificate)
            key = serialization.load_pem_private_key(credential.key, None)
        except (BadInput, ValueError, TypeError, UnsupportedAlgorithm):
            raise BadInput("the CA needs a PEM certificate and an unencrypted PEM key") from None
        if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
            raise BadInput("the CA's key must be RSA or on a NIST curve, which every gNMI client can check")
        if isinstance(key, rsa.RSAPrivateKey) and key.key_size < _MIN_RSA_BITS:
            raise BadInput(
                f"the CA's RSA key has {key.key_size} bits; TLS clients want {_MIN_RSA_BITS} or more"
            )
        if not (own := next((each for each in held if each.has_key(key.public_key())), None)):
            raise BadInput("the CA's key must be the key of its certificate")
        self._certificate, self._key, self.credential = own.parsed, key, credential
        self.own = own
        self.intermediates: list[Certificate] = []
        """What a server sends after its own certificate, so that a client need trust only the root."""
        link: Certificate | None = own
        while link and not link.is_signed_by(link) and link not in self.intermediates:
            self.intermediates.append(link)
            link = next(filter(link.is_signed_by, held), None)

    def require_fit_to_sign(self) -> None:
        """What it signs would otherwise be refused by every client, the controller among them."""
        values = [extension.value for extension in self._certificate.extensions]
        is_ca = any(isinstance(each, x509.BasicConstraints) and each.ca for each in values)
        if not is_ca or any(isinstance(each, x509.KeyUsage) and not each.key_cert_sign for each in values):
            raise BadInput("that certificate is not a CA's: it needs CA:TRUE, and keyCertSign among its uses")

    def with_chain(self, certificate: bytes) -> bytes:
        return certificate + b"".join(each.pem for each in self.intermediates)

    @property
    def certificate(self) -> bytes:
        """What peers trust, in PEM."""
        return self.credential.certificate

    @property
    def made_by_ddcos(self) -> bool:
        return self._certificate.subject == self._certificate.issuer == _name(_FABRIC_CA)

    @classmethod
    def create(cls, name: str = _FABRIC_CA) -> Self:
        return cls._of_key(name, _new_key())

    @classmethod
    def _of_key(cls, name: str, key: ec.EllipticCurvePrivateKey) -> Self:
        certificate = (
            _builder(name, _name(name), key.public_key(), NEVER, authority=True)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(Credential(certificate.public_bytes(_PEM), _key_pem(key)))

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The authority kept in `folder` as ca.crt and ca.key, which are made on first use.

        The key is the authority: a certificate that is missing, or that would expire, is made again for it.
        """
        certificate, key = folder / "ca.crt", folder / "ca.key"
        if not certificate.exists() and not key.exists():
            write_private(key, _key_pem(_new_key()))
        try:
            private = serialization.load_pem_private_key(key.read_bytes(), None)
            if not isinstance(private, ec.EllipticCurvePrivateKey):
                raise ValueError
        except OSError as error:
            raise BadInput(f"cannot read {key}: {error.strerror}; restore it from a copy") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise BadInput(f"{key} is not the key of a CA; restore it from a copy") from None
        if not certificate.exists():
            write_private(certificate, cls._of_key(_FABRIC_CA, private).certificate)
        try:
            authority = cls(Credential.load(certificate, key))
        except BadInput:
            raise BadInput(
                f"{certificate} is not the certificate of {key}; restore it from a copy, "
                "or move it away to have it made again"
            ) from None
        if authority.made_by_ddcos and authority.lasting_certificate != authority.certificate:
            write_private(certificate, authority.lasting_certificate)
            return cls(Credential.load(certificate, key))
        return authority

    @cached_property
    def lasting_certificate(self) -> bytes:
        """A trust anchor for the same name and key that no clock makes invalid."""
        if self.own.lasting and not self.intermediates:
            return self.own.pem
        return self._signed_again(self._certificate, NEVER)

    def issued(self, certificate: Certificate) -> bool:
        return certificate.is_signed_by(self.own)

    def is_in(self, certificate: Certificate) -> bool:
        """Whether that is a certificate of this authority itself."""
        return certificate.is_same_as(self.own)

    def renew(
        self,
        certificate: Certificate,
        *,
        now: datetime | None = None,
        hosts: Iterable[str] = (),
        lasting: bool = False,
    ) -> bytes:
        """The same key and purpose, whoever signed it before; for `hosts` if given.

        A clock that is behind never shortens it.
        """
        expires = max(certificate.expires, _expiry(lasting, now))
        names = [_host(host) for host in dict.fromkeys(hosts)]
        return self._signed_again(certificate.parsed, expires, names)

    def rename(self, certificate: Certificate, slot: str, hostname: str) -> bytes:
        """A box's certificate under its host name, in place of any earlier one, and for its slot too."""
        kept = (host for host in certificate.hosts if host != certificate.common_name)
        names = [_host(host) for host in dict.fromkeys((hostname, slot, *kept))]
        unit = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, slot)
        return self._signed_again(
            certificate.parsed, certificate.expires, names, x509.Name([unit, *_name(hostname)])
        )

    def _signed_again(
        self,
        old: x509.Certificate,
        expires: datetime,
        names: list[x509.GeneralName] | None = None,
        subject: x509.Name | None = None,
    ) -> bytes:
        extensions = {extension.oid: (extension.value, extension.critical) for extension in old.extensions}
        if old is self._certificate and self.intermediates:  # it becomes an anchor of its own
            extensions.pop(x509.AuthorityKeyIdentifier.oid, None)
        elif x509.AuthorityKeyIdentifier.oid in extensions:
            extensions[x509.AuthorityKeyIdentifier.oid] = self._key_identifier, False
        if names:
            extensions[x509.SubjectAlternativeName.oid] = x509.SubjectAlternativeName(names), False
        builder = _dated(subject or old.subject, self._certificate.subject, old.public_key(), expires)
        for value, critical in extensions.values():
            builder = builder.add_extension(value, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)

    @property
    def _key_identifier(self) -> x509.AuthorityKeyIdentifier:
        for extension in self._certificate.extensions:
            if isinstance(extension.value, x509.SubjectKeyIdentifier):
                return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
        return x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())

    def issue_server(self, name: str, addresses: Iterable[str] = (), *, lasting: bool = False) -> Credential:
        """A box's credential, valid for its name and for each address or further host name."""
        key = _new_key()
        return Credential(
            self.with_chain(self._sign(name, key.public_key(), [name, *addresses], lasting)), _key_pem(key)
        )

    def issue_client(self, user: str, *, lasting: bool = False) -> Credential:
        """A credential that logs in as `user`."""
        key = _new_key()
        return Credential(self._sign(user, key.public_key(), None, lasting), _key_pem(key))

    def sign_request(self, request_pem: bytes, name: str, addresses: Iterable[str] = ()) -> bytes:
        """A server certificate for the request's key. The names are the caller's, never the request's."""
        try:
            request = x509.load_pem_x509_csr(request_pem)
            public_key, signed = request.public_key(), request.is_signature_valid
        except (ValueError, UnsupportedAlgorithm):
            raise BadInput(f"the certificate request of {name} is not a PKCS #10 request in PEM") from None
        if not signed:
            raise BadInput(f"the certificate request of {name} is not signed by its own key")
        return self._sign(name, public_key, [name, *addresses])

    def _sign(
        self, name: str, public_key: CertificatePublicKeyTypes, hosts: list[str] | None, lasting: bool = False
    ) -> bytes:
        # One purpose each: a box's certificate must not log in to another box.
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        builder = (
            _builder(name, self._certificate.subject, public_key, _expiry(lasting), authority=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .add_extension(self._key_identifier, critical=False)
        )
        if hosts:
            names = x509.SubjectAlternativeName([_host(host) for host in dict.fromkeys(hosts)])
            builder = builder.add_extension(names, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def made_by_ddcos(certificate: Certificate) -> bool:
    return certificate.parsed.issuer == _name(_FABRIC_CA)


def new_request(name: str, key_pem: bytes | None = None) -> tuple[bytes, bytes]:
    """A certificate request and its private key, which is new unless given, in PEM."""
    key = serialization.load_pem_private_key(key_pem, None) if key_pem else _new_key()
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise BadInput("a box's TLS key must be an elliptic-curve key")
    request = x509.CertificateSigningRequestBuilder().subject_name(_name(name)).sign(key, hashes.SHA256())
    return request.public_bytes(_PEM), _key_pem(key)


def new_host_key() -> bytes:
    """An Ed25519 SSH private key in OpenSSH's format."""
    key = ed25519.Ed25519PrivateKey.generate()
    return key.private_bytes(_PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())


def public_host_key(private_key: bytes) -> str:
    """The `ssh-ed25519 AAAA…` line that clients pin. The key is in OpenSSH's format, or in PEM."""
    load = (
        serialization.load_ssh_private_key
        if b"OPENSSH" in private_key
        else serialization.load_pem_private_key
    )
    public = load(private_key, None).public_key()
    return public.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _name(common_name: str) -> x509.Name:
    if not 0 < len(common_name.encode()) <= 64:
        raise BadInput(f"a certificate's name must have 1 to 64 bytes, unlike {common_name!r}")
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not host.isascii():
            raise BadInput(f"the host name {host!r} must be ASCII; give its xn-- form") from None
        return x509.DNSName(host)


def _expiry(lasting: bool, now: datetime | None = None) -> datetime:
    return NEVER if lasting else min(now or datetime.now(UTC), NEVER - _LIFETIME) + _LIFETIME


def _dated(
    subject: x509.Name, issuer: x509.Name, public_key: CertificatePublicKeyTypes, expires: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(BEGINNING)
        .not_valid_after(expires)
    )


def _builder(
    name: str, issuer: x509.Name, public_key: CertificatePublicKeyTypes, expires: datetime, *, authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        _dated(_name(name), issuer, public_key, expires)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
    )

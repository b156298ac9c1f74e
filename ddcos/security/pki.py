"""A fabric's certificate authority and SSH host keys. Keys are P-256 and Ed25519, which are cheap to use."""

import datetime
import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ddcos.errors import BadInput
from ddcos.security.files import write_private

_PEM = serialization.Encoding.PEM
_CA_DAYS = 3650
_LEAF_DAYS = 825
_CLOCK_SKEW = datetime.timedelta(days=1)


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
    def __init__(self, credential: Credential) -> None:
        try:
            self._certificate = x509.load_pem_x509_certificate(credential.certificate)
            key = serialization.load_pem_private_key(credential.key, None)
        except (ValueError, TypeError):
            raise BadInput("the CA needs a PEM certificate and an unencrypted PEM key") from None
        if (
            not isinstance(key, ec.EllipticCurvePrivateKey)
            or key.public_key() != self._certificate.public_key()
        ):
            raise BadInput("the CA's key must be the elliptic-curve key of its certificate")
        self._key = key
        self.credential = credential

    @property
    def certificate(self) -> bytes:
        """What peers trust, in PEM."""
        return self.credential.certificate

    @classmethod
    def create(cls, name: str = "ddcos fabric CA") -> Self:
        key = _new_key()
        certificate = (
            _builder(name, _name(name), key.public_key(), _CA_DAYS, authority=True)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(Credential(certificate.public_bytes(_PEM), _key_pem(key)))

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The authority kept in `folder` as ca.crt and ca.key, which are made on first use."""
        paths = folder / "ca.crt", folder / "ca.key"
        if paths[0].exists():
            return cls(Credential.load(*paths))
        authority = cls.create()
        authority.credential.save(*paths)
        return authority

    def issue_server(self, name: str, addresses: Iterable[str] = ()) -> Credential:
        """A box's credential, valid for its name and for each address or further host name."""
        key = _new_key()
        return Credential(self._sign(name, key.public_key(), [name, *addresses]), _key_pem(key))

    def issue_client(self, user: str) -> Credential:
        """A credential that logs in as `user`."""
        key = _new_key()
        return Credential(self._sign(user, key.public_key(), None), _key_pem(key))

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

    def _sign(self, name: str, public_key: CertificatePublicKeyTypes, hosts: list[str] | None) -> bytes:
        # One purpose each: a box's certificate must not log in to another box.
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = (
            _builder(name, self._certificate.subject, public_key, _LEAF_DAYS, authority=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .add_extension(issuer, critical=False)
        )
        if hosts:
            names = x509.SubjectAlternativeName([_host(host) for host in dict.fromkeys(hosts)])
            builder = builder.add_extension(names, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def new_request(name: str) -> tuple[bytes, bytes]:
    """A certificate request and its new private key, in PEM."""
    key = _new_key()
    request = x509.CertificateSigningRequestBuilder().subject_name(_name(name)).sign(key, hashes.SHA256())
    return request.public_bytes(_PEM), _key_pem(key)


def new_host_key() -> bytes:
    """An Ed25519 SSH private key in OpenSSH's format."""
    key = ed25519.Ed25519PrivateKey.generate()
    return key.private_bytes(_PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())


def public_host_key(private_key: bytes) -> str:
    """The `ssh-ed25519 AAAA…` line that clients pin."""
    public = serialization.load_ssh_private_key(private_key, None).public_key()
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


def _builder(
    name: str, issuer: x509.Name, public_key: CertificatePublicKeyTypes, days: int, *, authority: bool
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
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
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .issuer_name(issuer)
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
    )

"""The server's TLS certificate, and the keys with which clients sign in."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import cast

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
    load_ssh_public_key,
)

from fed_ecg.errors import FedEcgError
from fed_ecg.files import replacing, write_text

VALIDITY = timedelta(days=5 * 365)


def write_certificates(folder: Path, host: str) -> None:
    """Write ca.crt, server.pem and server.key. The CA's key signs once and is never stored."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_name, now = x509.Name.from_rfc4514_string("CN=fed-ecg CA"), datetime.now(UTC)

    def sign(name: x509.Name, owner: ec.EllipticCurvePrivateKey, *more: x509.ExtensionType) -> str:
        public, serial = owner.public_key(), x509.random_serial_number()
        draft = (
            x509.CertificateBuilder(ca_name, name, public, serial)
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + VALIDITY)
            .add_extension(x509.BasicConstraints(owner is ca_key, None), critical=True)
        )
        authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
        for extension in (x509.SubjectKeyIdentifier.from_public_key(public), authority, *more):
            draft = draft.add_extension(extension, critical=False)
        return draft.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    hosts = x509.SubjectAlternativeName(map(_host_name, {host, "127.0.0.1"}))
    server_name = x509.Name.from_rfc4514_string("CN=fed-ecg server")
    write_text(folder / "ca.crt", sign(ca_name, ca_key, signs_certificates))
    write_text(folder / "server.pem", sign(server_name, key, hosts))
    _write_secret(folder / "server.key", key, PrivateFormat.PKCS8)


def write_client_key(private: Path, public: Path) -> None:
    """Write a key pair in the form that Flower's own commands take."""
    key = ec.generate_private_key(ec.SECP384R1())
    _write_secret(private, key, PrivateFormat.OpenSSH)
    line = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    write_text(public, f"{line.decode()}\n")


def read_client_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        return cast(ec.EllipticCurvePrivateKey, load_ssh_private_key(path.read_bytes(), None))
    except ValueError, UnsupportedAlgorithm:
        raise FedEcgError(f"the key {path} is damaged; copy the bundle again") from None


def read_public_key(path: Path) -> bytes:
    """Return a client's public key as Flower's SuperLink knows it."""
    try:
        key = load_ssh_public_key(path.read_bytes())
    except ValueError, UnsupportedAlgorithm:
        raise FedEcgError(f"the key {path} is damaged; restore it or revoke the client") from None
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host.strip("[]")))
    except ValueError:
        return x509.DNSName(host)


def _write_secret(path: Path, key: ec.EllipticCurvePrivateKey, form: PrivateFormat) -> None:
    with replacing(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(key.private_bytes(Encoding.PEM, form, NoEncryption()))

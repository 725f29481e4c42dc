"""The hub's certificate authority, the certificates that it issues, and Flower's node keys."""

import ssl
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from coprime_node.settings import HostPort

AUTHORITY_DAYS, SERVER_DAYS = 30 * 365, 10 * 365
CURVE = ec.SECP384R1()


def new_key() -> bytes:
    """A P-384 key in OpenSSH's form, which is the only kind that a SuperNode takes."""
    return _serialised(ec.generate_private_key(CURVE), PrivateFormat.OpenSSH)


def public_point(key: bytes) -> bytes:
    return _loaded(key).public_key().public_bytes(Encoding.X962, PublicFormat.CompressedPoint)


def public_pem(point: bytes) -> bytes:
    key = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, point)
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def authority(key: bytes) -> str:
    signer = _loaded(key)
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _certificate("Coprime hub authority", signer, signer, AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return certificate.sign(signer, hashes.SHA384()).public_bytes(Encoding.PEM).decode()


def issue(authority_key: bytes, hosts: Iterable[str]) -> tuple[bytes, bytes]:
    """Return a server certificate for these names and addresses, and its new key."""
    signer, key = _loaded(authority_key), ec.generate_private_key(CURVE)
    names = [
        x509.IPAddress(ip_address(host)) if HostPort(host, 0).is_ip else x509.DNSName(host)
        for host in dict.fromkeys(hosts)
    ]
    certificate = (
        _certificate("Coprime hub", key, signer, SERVER_DAYS)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(signer, hashes.SHA384())
    )
    return certificate.public_bytes(Encoding.PEM), _serialised(key, PrivateFormat.PKCS8)


def trusting(authority: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=authority)


def _certificate(
    subject: str, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    issuer, name = (
        x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])
        for text in ("Coprime hub authority", subject)
    )
    # Dated from yesterday, for members whose clocks are behind.
    start, serial = datetime.now(UTC) - timedelta(days=1), x509.random_serial_number()
    own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    issuers = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder(
            issuer, name, key.public_key(), serial, start, start + timedelta(days)
        )
        .add_extension(own, critical=False)
        .add_extension(issuers, critical=False)
    )


def _loaded(key: bytes) -> ec.EllipticCurvePrivateKey:
    loaded = serialization.load_ssh_private_key(key, None)
    if not isinstance(loaded, ec.EllipticCurvePrivateKey):
        raise ValueError("The key is not on an elliptic curve.")
    return loaded


def _serialised(key: ec.EllipticCurvePrivateKey, form: PrivateFormat) -> bytes:
    return key.private_bytes(Encoding.PEM, form, serialization.NoEncryption())

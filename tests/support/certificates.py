"""Certificates that Go's clients accept, and Python 3.13 by default does not."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def issue(name, issuer=None, address=None, days=365):
    """With no key identifiers and no key usage, as older clusters have them. With no address, it is an authority."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    signer, above = (issuer.key, issuer.subject) if issuer else (key, subject)
    dates = (datetime.now(UTC) + timedelta(days=number) for number in (-2, days))
    host = address and (x509.IPAddress(ip_address(address)) if address[0].isdigit() else x509.DNSName(address))
    names = host and x509.SubjectAlternativeName([host])
    builder = x509.CertificateBuilder(above, subject, key.public_key(), x509.random_serial_number(), *dates)
    signed = builder.add_extension(names or x509.BasicConstraints(True, None), not names).sign(signer, hashes.SHA256())
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return SimpleNamespace(key=key, subject=subject, pem=signed.public_bytes(PEM), secret=secret)

"""The certificate that the user names, and the TLS handshakes that the proxy makes with it.

OpenSSL reads the key from the user's own file, and no message quotes any of that file.
"""

import re
import socket
import ssl
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import trio
from cryptography import x509

from chaoslab.config.errors import ConfigError, located
from chaoslab.devices.traffic import HANDSHAKE_RECORD
from chaoslab_clients.stacks import HttpVersion

_ALPN: dict[HttpVersion, str] = {"2": "h2", "1.1": "http/1.1"}
_MOST_FILE_BYTES = 1 << 20
_PRIVATE_KEY = re.compile(rb"-----BEGIN (?!OPENSSH)[A-Z ]*PRIVATE KEY-----")
_DER_SEQUENCE = re.compile(rb"\x30[\x80-\x83]|\x30.\x02\x01", re.DOTALL)
_PKCS12 = re.compile(rb"\x30(\x80|\x82..|\x83...)\x02\x01\x03", re.DOTALL)
_DISTRUST = re.compile(r"ALERT_(UNKNOWN_CA|.*CERTIFICATE.*|DECRYPT_ERROR|ACCESS_DENIED)")


@dataclass(frozen=True)
class Certificate:
    """A certificate and key that are fit to serve with."""

    names: tuple[str, ...]  # the hosts that it is for
    offered: Sequence[HttpVersion]  # by ALPN, the preferred one first
    for_app: ssl.SSLContext
    for_control: ssl.SSLContext

    def name_for(self, address: str) -> str | None:
        """A name by which a client on this machine would accept it at that address."""
        usual = ["localhost"] if address in ("127.0.0.1", "::1") else []
        return next((name for name in (address, *usual) if name in self.names), None)


def load_certificate(cert: Path, key: Path | None, offered: Sequence[HttpVersion]) -> Certificate:
    """Reads and checks the files. Without `key`, the key is in the certificate's file."""
    for option, path in (("--cert", cert), ("--key", key)):
        if "-----" in str(path) or "\n" in str(path):
            raise ConfigError(f"{option} takes the name of a file, and not what is in it")
    with located(f"--cert {cert}"):
        pem = _read_pem(cert, "x509")
        names = _check_certificate(pem)
    with located(f"--key {key}" if key else f"--cert {cert}"):
        if not _PRIVATE_KEY.search(_read_pem(key, "pkey") if key else pem):
            remedy = "expected -----BEGIN PRIVATE KEY-----" if key else "name its file with --key"
            raise ConfigError(f"there is no private key in it; {remedy}")
        for_app, for_control = _context(cert, key, offered), _context(cert, key, ["1.1"])
    return Certificate(names, offered, for_app, for_control)


def _read_pem(path: Path, converter: str) -> bytes:
    try:
        # A pipe could keep us waiting, and OpenSSL would find it empty after we had read it.
        if path.exists() and not path.is_file():
            found = "a folder" if path.is_dir() else "a pipe or a device"
            raise ConfigError(f"this is {found}; expected a PEM file")
        with path.open("rb") as file:
            data = file.read(_MOST_FILE_BYTES)
    except OSError as error:
        raise ConfigError(f"the file cannot be read: {error.strerror}") from None
    if not data.strip():
        raise ConfigError("the file is empty")
    if b"-----BEGIN " in data:
        return data
    if _PKCS12.match(data):
        found, how = "a PKCS #12 bundle", "`openssl pkcs12 -nodes -in FILE -out FILE.pem`"
    elif _DER_SEQUENCE.match(data):
        found, how = "DER", f"`openssl {converter} -inform der -in FILE -out FILE.pem`"
    elif b"-----BEGIN " in data.replace(b"\0", b""):
        found, how = "UTF-16 text", "Saving it as UTF-8"
    else:
        raise ConfigError("expected PEM, which has a line that starts with -----BEGIN")
    raise ConfigError(f"found {found}, expected PEM. {how} converts it")


def _check_certificate(pem: bytes) -> tuple[str, ...]:
    """The hosts that the file's first certificate is for, if it is valid now."""
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        hint = ", only a private key, which goes with --key" if _PRIVATE_KEY.search(pem) else ""
        raise ConfigError(f"there is no certificate in it{hint}")
    names: list[object] = []
    try:
        # It warns of oddities that clients accept, such as a serial number of 0.
        with warnings.catch_warnings(action="ignore"), suppress(x509.ExtensionNotFound):
            own = x509.load_pem_x509_certificates(pem)[0]
            hosts = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            names += hosts.get_values_for_type(x509.DNSName)
            names += hosts.get_values_for_type(x509.IPAddress)
    except (ValueError, x509.InvalidVersion, x509.DuplicateExtension):
        raise ConfigError("the certificate is damaged or cut short") from None
    now, start, end = datetime.now(UTC), own.not_valid_before_utc, own.not_valid_after_utc
    if now > end:
        raise ConfigError(f"the certificate expired on {end:%Y-%m-%d at %H:%M} UTC; make a new one")
    if now < start:
        raise ConfigError(f"the certificate is not valid until {start:%Y-%m-%d at %H:%M} UTC")
    return tuple(str(name).lower() for name in names)


def _context(cert: Path, key: Path | None, offered: Sequence[HttpVersion]) -> ssl.SSLContext:
    def refuse_to_prompt() -> NoReturn:
        raise ConfigError(
            "the private key is encrypted, and the proxy asks for no passphrase. "
            "`openssl pkey -in FILE -out plain.pem` makes a copy that is not"
        )

    # Not `create_default_context`, which writes session keys wherever SSLKEYLOGFILE says.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_RENEGOTIATION  # as HTTP/2 requires
    context.set_alpn_protocols([_ALPN[version] for version in offered])
    try:
        context.load_cert_chain(cert, key, refuse_to_prompt)
    except OSError as error:
        reason = getattr(error, "reason", None) or ""
        if reason.endswith(("MISMATCH", "NO_CERTIFICATE_ASSIGNED")):
            raise ConfigError(
                f"the private key does not match the first certificate in {cert}"
            ) from None
        if reason.endswith(("TOO_SMALL", "TOO_WEAK")):
            raise ConfigError(
                f"OpenSSL finds it too weak ({_in_words(reason)}); make a new certificate with "
                "SHA-256, and an EC key or 2048 bits of RSA"
            ) from None
        raise ConfigError("the private key or a certificate is damaged or cut short") from None
    return context


async def opens_with_tls(stream: trio.SocketStream) -> bool | None:
    """Waits for the client's first byte, and leaves it unread. None is a client that just left."""
    try:
        first = await stream.socket.recv(1, socket.MSG_PEEK)
    except OSError:
        return None
    return first == HANDSHAKE_RECORD if first else None


def why_tls_failed(error: Exception) -> str | None:
    """What was wrong with a stream's TLS, or None if the client left without saying."""
    cause = error.__cause__
    if not isinstance(cause, ssl.SSLError) or isinstance(cause, ssl.SSLEOFError):
        return None
    reason = cause.reason or "no reason given"
    # In TLS 1.3, OpenSSL sends its alert about a certificate under keys that we have left behind.
    if _DISTRUST.search(reason) or "BAD_RECORD_MAC" in reason:
        return (
            f"a client does not trust the certificate ({_in_words(reason)}); have it trust the "
            "issuer, and use a host name that the certificate is for"
        )
    return f"TLS failed on a client's connection ({_in_words(reason)})"


def _in_words(reason: str) -> str:
    return reason.lower().replace("_", " ")

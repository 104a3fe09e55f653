"""How a worker connects: by TLS, in which each side proves that it has the token.

The master's certificate is new for each command, and no authority vouches for it. The proofs
cover it instead, as in `tls-server-end-point` channel binding (RFC 5929), so they are no good to
whoever stands in between with a certificate of their own. The token itself is never sent.
"""

import hashlib
import hmac
import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta

import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from chaoslab.errors import UsageError
from chaoslab.runtime.processes import TOKEN_VARIABLE

Secured = trio.SSLStream[trio.SocketStream]

_LONGEST_PROOF = 1 << 10


class MasterKey:
    """The master's certificate and its key."""

    def __init__(self) -> None:
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=chaoslab")
        certificate = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now, now + timedelta(1)
        ).sign(key, hashes.SHA256())
        self.certificate = certificate.public_bytes(serialization.Encoding.DER)
        self.context = _context(ssl.PROTOCOL_TLS_SERVER)
        pem, password = serialization.Encoding.PEM, secrets.token_bytes()
        locked = serialization.BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile() as file:  # `ssl` takes a key from nothing else
            file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked))
            file.write(certificate.public_bytes(pem))
            file.flush()
            self.context.load_cert_chain(file.name, password=password)


def _context(side: "ssl._SSLMethod") -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


async def read_line(stream: trio.abc.Stream, longest: int = 1 << 22) -> bytes:
    """Reads a line that nothing follows. Raises BrokenResourceError if none comes."""
    read = b""
    while b"\n" not in read:
        if len(read) > longest or not (data := await stream.receive_some()):
            raise trio.BrokenResourceError
        read += data
    return read.partition(b"\n")[0]


async def ask(stream: trio.abc.Stream, line: bytes, longest: int = 1 << 22) -> bytes:
    await stream.send_all(line + b"\n")
    return await read_line(stream, longest)


def _proof(token: str, side: bytes, certificate: bytes, nonce: bytes) -> bytes:
    said = b" ".join((side, hashlib.sha256(certificate).digest(), nonce))
    return hmac.new(token.encode(errors="surrogateescape"), said, "sha256").hexdigest().encode()


async def admit(connection: trio.SocketStream, key: MasterKey, token: str) -> Secured | None:
    """The master's side. Gives nothing if the worker has another token."""
    stream = trio.SSLStream(connection, key.context, server_side=True, https_compatible=True)
    nonce = secrets.token_hex(16).encode()
    # The worker goes first, so that a stranger gets nothing to test guesses against.
    proof = await ask(stream, nonce, _LONGEST_PROOF)
    if not hmac.compare_digest(proof, _proof(token, b"worker", key.certificate, nonce)):
        await stream.send_all(b"refused\n")
        return None
    await stream.send_all(_proof(token, b"master", key.certificate, nonce) + b"\n")
    return stream


async def secure(connection: trio.SocketStream, token: str) -> Secured:
    """The worker's side. Raises UsageError unless the master itself answers, with the token."""
    stream = trio.SSLStream(connection, _context(ssl.PROTOCOL_TLS_CLIENT), https_compatible=True)
    nonce = await read_line(stream, _LONGEST_PROOF)
    certificate = stream.getpeercert(binary_form=True)
    proof = await ask(stream, _proof(token, b"worker", certificate, nonce), _LONGEST_PROOF)
    if not hmac.compare_digest(proof, _proof(token, b"master", certificate, nonce)):
        raise UsageError(
            f"The master's {TOKEN_VARIABLE} is not this worker's. Set both alike. If they are, "
            "something in between is opening the connection's TLS."
        )
    return stream

"""Why a certificate was refused."""

import shutil
import ssl
import subprocess
from contextlib import closing

import pytest
import trio

from chaoslab.systems.target import network
from chaoslab.target_file.load import parse_target
from lab.features.proxy.shop import TARGET, Shop
from lab_runs import needs

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A server whose authority was made as most guides say, without `keyUsage`."""
    folder = tmp_path_factory.mktemp("tls")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=shop -keyout shop.key -out shop.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        command = [needs(shutil.which("openssl"), "openssl"), *new.split(), *options.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "shop.pem", folder / "shop.key")
    with closing(Shop(tls)) as shop:
        yield shop.url, folder


@pytest.mark.parametrize(
    ("authority", "host", "strict", "said"),
    [
        ("ca.pem", "127.0.0.1", True, "does not include key usage extension. Python 3.13"),
        ("ca.pem", "localhost", False, r"\(its certificate is for another host name or address\)"),
        ("gone.pem", "127.0.0.1", False, "SSL_CERT_FILE names no file"),
        ("ca.key", "127.0.0.1", False, "SSL_CERT_FILE does not hold its authority"),
    ],
)
def test_the_cause_is_named(private, monkeypatch, authority, host, strict, said):
    url, folder = private
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / authority))
    context = ssl.create_default_context()
    context.verify_flags = ssl.VERIFY_X509_STRICT if strict else ssl.VERIFY_DEFAULT
    monkeypatch.setattr(network, "_tls", lambda: context)
    text = TARGET.format(url=url.replace("127.0.0.1", host))
    target = parse_target(text, "api.toml", {"LAB_TOKEN": "a-token"})
    with pytest.raises(ConnectionRefusedError, match=said):
        trio.run(network.open_stream, target, target.origin)

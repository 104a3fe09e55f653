"""It is a decent proxy for a real app."""

import gzip
import hashlib
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import closing

import psutil
import pytest

from lab.features.proxy.running import scenario, until
from lab.features.proxy.shop import BLOCK, TARGET, Shop
from lab_runs import needs

pytestmark = pytest.mark.wall_clock


def raw(proxy, request):
    connection = socket.create_connection(("127.0.0.1", proxy.port), timeout=30)
    connection.sendall(request)
    return connection


def read_all(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


def test_one_connection_carries_every_method_and_an_old_servers_answer(shared):
    with closing(shared.connect()) as connection:
        answers, sockets = [], set()
        for method, path in [("HEAD", "/a"), ("GET", "/old"), ("OPTIONS", "*"), ("PUT", "/b")]:
            connection.request(method, path)
            response = connection.getresponse()
            answers.append((response.status, response.read()[:13]))
            sockets.add(connection.sock)
    digest = b'{"sha256": "e'
    assert answers == [(200, b""), (200, b"until the end"), (200, digest), (200, digest)]
    assert len(sockets) == 1


def test_the_target_sees_its_own_name_and_only_the_apps_credentials(shared):
    shared.ask("GET", "/a?b=c", headers={"Origin": shared.url, "Referer": f"{shared.url}/page"})
    seen, url = shared.shop.requests[-1], shared.shop.url
    assert seen.path == "/a?b=c"
    assert f"http://{seen.headers['Host']}" == seen.headers["Origin"] == url
    assert (seen.headers["Referer"], seen.headers["Authorization"]) == (f"{url}/page", None)
    shared.ask("GET", "/a", headers={"Origin": "http://other.test", "Authorization": "Bearer own"})
    seen = shared.shop.requests[-1].headers
    assert (seen["Origin"], seen["Authorization"]) == ("http://other.test", "Bearer own")


@pytest.mark.parametrize("coding", ["identity", "br, gzip"])
def test_links_to_the_target_lead_back_to_the_proxy(shared, coding):
    response = shared.ask("GET", "/links", headers={"Accept-Encoding": coding})
    body = response.body if coding == "identity" else gzip.decompress(response.body)
    assert json.loads(body) == {"next": f"{shared.url}/page/2", "other": "http://example.test/"}
    moved = shared.ask("GET", "/away")
    assert moved.headers["Location"] == f"{shared.url}/there"
    assert moved.headers["Set-Cookie"] == "id=1; HttpOnly"


def test_it_is_no_open_proxy(shared):
    with closing(Shop()) as other:
        host = other.url.removeprefix("http://")
        assert shared.ask("GET", f"{other.url}/a").status == 421
        assert shared.ask("CONNECT", host).status == 405
        assert shared.ask("GET", "/a", headers={"Host": host}).status == 200
        assert not other.requests


def test_expect_gets_its_100_before_the_body(shared):
    head = b"PUT /a HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n"
    connection = raw(shared, head + b"Connection: close\r\n\r\n")
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    connection.sendall(b"hi")
    assert hashlib.sha256(b"hi").hexdigest().encode() in read_all(connection)


def test_pipelined_requests_and_http_1_0_are_answered(shared):
    requests = b"GET /old HTTP/1.1\r\nHost: a\r\n\r\n" * 3 + b"GET /old HTTP/1.0\r\n\r\n"
    assert read_all(raw(shared, requests)).count(b"until the end") == 4


def test_what_is_not_http_is_named_and_harms_nothing(shared):
    assert read_all(raw(shared, b"\x16\x03\x01 a TLS hello")) == b""
    until(lambda: "https://" in shared.log)
    assert shared.ask("GET", "/a", headers={"Cookie": "a=" + "b" * 30_000}).status == 200


def test_an_early_refusal_of_a_large_upload_reaches_the_app(shared):
    assert shared.ask("PUT", "/too-large", BLOCK * 64).status == 413


def stalls(count):
    """Where a count comes to rest."""
    while True:
        before = count()
        time.sleep(0.7)
        if count() == before > 0:
            return before


def test_large_bodies_arrive_whole_and_wait_for_a_slow_reader(start, shop):
    proxy, blocks = start(scenario('[proxy]\nbuffering = "always"')), 768  # 48 MiB
    memory = psutil.Process(proxy.process.pid).memory_info
    before, expected = memory().rss, hashlib.sha256(BLOCK * blocks).hexdigest()
    sent = []

    def upload():
        chunks = (sent.append(1) or BLOCK for _ in range(blocks))
        sent.append(proxy.ask("PUT", "/slow-reader", chunks))

    uploader = threading.Thread(target=upload)
    uploader.start()
    assert stalls(lambda: len(sent)) < blocks * 0.75
    shop.may_read.set()
    uploader.join()
    assert json.loads(sent[-1].body) == {"sha256": expected}
    assert memory().rss - before < 24 << 20
    with closing(proxy.connect()) as connection:
        connection.request("GET", f"/blocks/{blocks}")
        response = connection.getresponse()
        assert stalls(lambda: shop.blocks_sent) < blocks * 0.75
        assert hashlib.sha256(response.read()).hexdigest() == expected


def test_the_scenarios_network_and_gateway_apply(start):
    proxy = start(scenario("[proxy]\nwebsocket = false", rtt="200ms"))
    began = time.monotonic()
    assert proxy.ask("GET", "/a", headers={"Upgrade": "websocket"}).status == 400
    assert time.monotonic() - began >= 0.6  # TCP, TLS and the request


@pytest.mark.programs
def test_an_https_target_and_one_that_is_down(start, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    openssl = needs(shutil.which("openssl"), "openssl")
    subprocess.run([openssl, *options.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with closing(Shop(tls)) as shop:
        proxy = start(target=TARGET.format(url=shop.url), env={"SSL_CERT_FILE": str(certificate)})
        assert proxy.ask("GET", "/away").headers["Location"] == f"{proxy.url}/there"
    assert proxy.ask("POST", "/orders").status == 502
    doubts = " ".join(proxy.control("/seen")["doubts"])
    assert "could not reach the target" in doubts
    assert "unseen" not in doubts

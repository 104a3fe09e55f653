"""The Node guest, on whichever Node is first on PATH."""

import gzip
import os
import re
import socket
import sys
from pathlib import Path

import pytest

from chaoslab.errors import UsageError
from chaoslab.guests.process import EPOCH, GuestProcess, Program
from guest.node.stepper import Copy, start_process
from lab_runs import needs

pytestmark = pytest.mark.programs

PACKAGES = Path(__file__).parent / "node_modules"
STREAM = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"


@pytest.fixture
def process_of(tmp_path):
    """Starts a process for some files, of which the first is the client."""
    started = []

    def start(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        started.append(start_process(tmp_path, next(iter(files))))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def client(on_tap, top=""):
    """A client that runs `on_tap`, in which `say` shows a value and `url` is the address."""
    return {
        "client.mjs": f"""{top}
        let device, url;
        const say = (value) => device.show("op", value);
        export function launch(given) {{ device = given; url = device.address; }}
        export async function tap() {{ {on_tap} }}"""
    }


@pytest.fixture
def tapped(process_of):
    return lambda on_tap, top="": Copy(process_of(client(on_tap, top))).tap()


@pytest.fixture
def packages(tmp_path):
    needs(PACKAGES.is_dir(), "npm packages: run `make programs`")
    (tmp_path / "node_modules").symlink_to(PACKAGES)


def test_fetch_sends_a_request_and_keeps_its_connection_until_it_is_idle(tapped):
    copy = tapped("""
        const answer = await fetch(`${url}/jobs`, { method: "POST", body: "é" });
        say(await answer.json());""").accept()
    assert re.fullmatch(r"POST /jobs HTTP/1.1\r\n.*\r\n\r\n\xc3\xa9", copy.sent[1], re.S)
    assert copy.reply('{"id": "é"}').said == [{"id": "é"}]
    copy.run_until(1).tap().reply("2").run_until(60)
    assert (list(copy.sent), copy.of_kind("close")) == ([1], [(5, 1)])
    assert re.fullmatch(r"undici \d+\.\S+ on Node \d+\.\S+", copy.of_kind("stack")[0][1])


@pytest.mark.parametrize(
    ("happens", "failure"),
    [
        (lambda copy: copy, (10, "UND_ERR_CONNECT_TIMEOUT")),
        (lambda copy: copy.accept(), (300, "UND_ERR_HEADERS_TIMEOUT")),
        (lambda copy: copy.accept().run_until(7).feed(STREAM), (307, "UND_ERR_BODY_TIMEOUT")),
        (lambda copy: copy.step(["reset", 1, "ECONNREFUSED"]), (0, "ECONNREFUSED")),
        (lambda copy: copy.accept().step(["reset", 1, "ECONNRESET"]), (0, "ECONNRESET")),
        (lambda copy: copy.accept().step(["close", 1]), (0, "UND_ERR_SOCKET")),
    ],
)
def test_fetch_fails_as_it_does_on_a_real_network(tapped, happens, failure):
    copy = tapped("""
        try { await (await fetch(url)).text(); }
        catch (error) { say(error instanceof TypeError && error.cause.code); }""")
    assert happens(copy).run_until(1000).shown == [failure]
    assert copy.steps < 10


@pytest.mark.parametrize("top", ["", 'import { EventSource } from "eventsource";'])
def test_an_event_source_reconnects_with_its_cursor(request, tapped, top):
    if top:
        request.getfixturevalue("packages")
    copy = tapped("new EventSource(url).onmessage = ({ data }) => say(data);", top)
    copy.accept().feed(STREAM + "retry: 2500\nid: 7\ndata: one\n\n").run_until(1)
    copy.step(["close", 1]).run_until(4).accept()
    assert copy.said == ["one"]
    assert copy.of_kind("connect") == [(0, 1), (3.5, 2)]
    assert "last-event-id: 7" in copy.sent[2].lower()


@pytest.mark.parametrize("top", ["", 'import WebSocket from "ws";'])
def test_a_websocket_talks_both_ways(request, tapped, top):
    if top:
        request.getfixturevalue("packages")
    copy = tapped(
        """const socket = new WebSocket(url.replace("http", "ws"));
        socket.onmessage = ({ data }) => { say(data); socket.send("back"); };
        socket.onclose = ({ code }) => say(code);""",
        top,
    )
    copy.accept().upgrade().feed(b"\x81\x02hi").step(["close", 1])
    assert copy.said == ["hi", 1006]
    mask, masked = (part.encode("latin-1") for part in (copy.sent[1][-8:-4], copy.sent[1][-4:]))
    assert bytes(a ^ b for a, b in zip(mask, masked, strict=True)) == b"back"


@pytest.mark.usefixtures("packages")
@pytest.mark.parametrize(
    ("top", "get", "code"),
    [
        (
            'import axios from "axios";',
            "(await axios.get(url, { timeout: 7000 })).data",
            "ECONNABORTED",
        ),
        (
            'import { fetch } from "undici";',
            "await (await fetch(url, { signal: AbortSignal.timeout(7000) })).text()",
            23,
        ),
    ],
)
def test_other_http_clients_unzip_keep_alive_and_time_out(monkeypatch, tapped, top, get, code):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid")
    copy = tapped(f"try {{ say({get}); }} catch (error) {{ say(error.code); }}", top)
    copy.accept().reply(gzip.compress(b"x" * 200_000), "Content-Encoding: gzip\r\n")
    copy.run_until(1).tap().run_until(9)
    assert copy.shown == [(0, "x" * 200_000), (8, code)]
    assert copy.sent[1].count("GET / ") == 2


def test_every_kind_of_timer_waits_on_virtual_time(tapped):
    copy = tapped(
        """
        const timer = setInterval(() => say("interval"), 400);
        setTimeout(() => clearInterval(+timer), 900);
        timers.setTimeout(say, 1000, "first");
        timers.setTimeout(say, 1000, "second");
        AbortSignal.any([AbortSignal.timeout(1500)]).onabort = (e) => say(e.target.reason.name);
        sleep(9000, 0, { signal: AbortSignal.timeout(1700) }).catch((error) => say(error.name));
        say(await sleep(2000, "sleep"));
        say(await promisify(setTimeout)(1000, "promisified"));
        for await (const value of every(86_400_000, "a day")) return say(value);""",
        """import timers from "timers";
        import { setTimeout as sleep, setInterval as every } from "node:timers/promises";
        import { promisify } from "node:util";""",
    )
    assert copy.run_until(1e6).shown == [
        *[(0.4, "interval"), (0.8, "interval"), (1, "first"), (1, "second")],
        *[(1.5, "TimeoutError"), (1.7, "AbortError"), (2, "sleep"), (3, "promisified")],
        (86_403, "a day"),
    ]
    assert copy.timer is None


def test_only_the_wall_clock_moves_during_a_suspension(tapped):
    copy = tapped("""say([Date.now(), +new Date(), Date.parse(Date()), performance.now(),
        Number(process.hrtime.bigint()) / 1e6, process.hrtime([1, 5e8]), +new Date(5),
        performance.measure("since launch").duration]);""")
    copy.now, copy.away = 2, 3600
    wall = (EPOCH + 3602) * 1000
    assert copy.tap().said[1] == [wall, wall, wall, 2000, 2000, [0, 5e8], 5, 2000]


def test_random_numbers_come_from_the_seed_alone(process_of):
    process = process_of(
        client(
            """say([Math.random(), crypto.randomUUID(), randomUUID(), randomInt(2 ** 40),
                crypto.getRandomValues(new Uint32Array(2)).join(), randomBytes(8).join()]);""",
            'import { randomBytes, randomInt, randomUUID } from "node:crypto";',
        )
    )
    first, other, again = (Copy(process, n, seed).tap().said[0] for n, seed in enumerate("aba"))
    assert first == again
    assert all(a != b for a, b in zip(first, other, strict=True))
    assert 0 <= first[0] < 1
    assert re.fullmatch(r"\w{8}-\w{4}-4\w{3}-[89ab]\w{3}-\w{12}", first[1])


def test_work_on_other_threads_ends_in_its_step_and_in_the_order_of_the_calls(tapped):
    copy = tapped(
        """
        pbkdf2("a", "b", 100_000, 8, "sha256", () => say("slow"));
        crypto.subtle.digest("SHA-256", new Uint8Array(1)).then(() => say("digest"));
        fs.promises.readFile(import.meta.filename).then(() => say("read"));
        fs.stat("missing", (error) => say(error.code));
        fs.realpath(import.meta.filename, () => say("made of other calls"));
        zlib.brotliCompress("a", () => say("brotli"));
        zlib.gunzip("not gzip", (error) => say(error.code));
        import("node:os").then(() => say("import"));
        WebAssembly.compile(Buffer.from("0061736d01000000", "hex")).then(() => say("wasm"));
        new Blob(["a"]).text().then(() => say("blob"));
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = ({ data }) => say(data);
        port2.postMessage("port");""",
        'import { pbkdf2 } from "crypto"; import fs from "fs"; import zlib from "zlib";',
    )
    assert set(copy.said[:-5]) == {"brotli", "Z_DATA_ERROR", "import", "wasm", "blob", "port"}
    assert copy.said[-5:] == ["slow", "digest", "read", "ENOENT", "made of other calls"]


def test_copies_share_no_modules_globals_or_connections(process_of):
    files = client(
        """globalThis.taps = (globalThis.taps ?? 0) + 1;
        process.env.TAPS = (process.env.TAPS ?? "") + "x";
        http.taps = (http.taps ?? 0) + 1;
        const [real, depth] = [fetch, (fetch.depth ?? 0) + 1];
        globalThis.fetch = Object.assign((...args) => real(...args), { depth });
        const { late } = await import("./late.js");
        say([es(), common(), late(), taps, process.env.TAPS.length, http.taps, fetch.depth]);
        fetch(url);""",
        """import { es } from "./es.js"; import { common } from "counter";
        import http from "node:http";""",
    )
    files["es.js"] = "let n = 0; export const es = () => ++n;"
    files["late.js"] = "await 0; let n = 0; export const late = () => ++n;"
    files["node_modules/counter/index.js"] = 'exports.common = () => ++require("./n.json").n;'
    files["node_modules/counter/n.json"] = '{"n": 0}'
    process = process_of(files)
    one, two = Copy(process, 1).tap().accept().reply("").tap(), Copy(process, 2).tap()
    assert one.tap().said == [[1] * 7, [2] * 7, [3] * 7]
    assert two.said == [[1] * 7]
    assert list(two.sent) == [1]


def test_a_commonjs_client_gets_storage_and_signals_after_its_launch(process_of):
    source = """let device;
        module.exports = {
          async launch(given) {
            await require("timers/promises").setTimeout(1000);
            device = given;
          },
          tap(operation) {
            device.storage.setItem("new", 1);
            device.storage.removeItem("old");
            device.show(operation, Object.entries(device.storage));
          },
          cameBack: () => device.show("op", device.storage.getItem("old")),
        };"""
    copy = Copy(process_of({"client.js": source}), storage={"old": "a", "kept": "b"})
    copy.step(["came_back"], ["went_away"]).tap().run_until(2)
    assert copy.shown == [(1, "a"), (1, [["kept", "b"], ["new", "1"]])]
    assert copy.of_kind("store") == [(1, "new", "1"), (1, "old", None)]


def test_typescript_runs_where_node_can_strip_its_types(process_of, tapped):
    can = tapped('say("stripTypeScriptTypes" in Module)', 'import Module from "module";').said[0]
    source = 'export const tap = () => {}, launch = (d: any): void => d.show("op", "typed");'
    process = process_of({"client.ts": source})
    if can:
        assert Copy(process).said == ["typed"]
    else:
        with pytest.raises(UsageError, match=r"TypeScript, which needs Node 22\.13"):
            Copy(process)


def test_a_killed_copy_runs_no_clean_up(tapped):
    copy = tapped(
        """
        process.on("exit", () => console.log("exit"));
        http.get(url).on("error", console.log).on("close", console.log);
        try { await fetch(url); } finally { console.log("finally"); }""",
        'import http from "http"',
    )
    copy.step(["opened", 1], ["opened", 2])
    assert copy.process.step(1, 0, 0, [["kill"]]) == (None, [], "")
    assert Copy(copy.process, 2).run_until(1000).output == ""


def test_killed_copies_are_freed(process_of):
    process = process_of(
        client(
            """const signal = AbortSignal.any([AbortSignal.timeout(9000)]);
            fetch(url, { signal }); http.get(url); process.on("exit", () => ballast);""",
            """import http from "http"; globalThis.ballast = new Array(1e6).fill(0.5);
            export const cameBack = () => say(process.memoryUsage.rss());""",
        )
    )
    for number in range(100):  # 800 MB in all
        Copy(process, number).tap().step(["opened", 1], ["opened", 2]).step(["kill"])
    assert Copy(process, 100).step(["came_back"]).said[0] < 400e6


PROCESS_ID = 'import fs from "fs"; const pid = fs.readlinkSync("/proc/self");'


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("leaves", "is_reused"),
    [
        ("globalThis.left = 1;", True),
        ("process.left = 1;", False),
        ("Array.prototype.left = 1;", False),
        ("process.stdout.left = 1;", False),
    ],
)
def test_the_next_run_gets_the_process_only_if_it_is_as_good_as_new(process_of, leaves, is_reused):
    found = "globalThis.left ?? [].left ?? process.left ?? process.stdout.left ?? Math.random()"
    copies = []
    for edit in "ab":
        on_tap = f"say({found}); {leaves} console.log(pid, '{edit}'); await fetch(url);"
        copies.append(Copy(process_of(client(on_tap, PROCESS_ID))).tap().accept())
        copies[-1].process.kill()
    assert copies[0].messages == copies[1].messages
    (first, a), (second, b) = (copy.output.split() for copy in copies)
    assert (first == second, a, b) == (is_reused, "a", "b")


@pytest.mark.parametrize(
    ("spin", "where"),
    [("for (;;);", r"It was at:\n +at .*client\.mjs:\d"), ("for (;;) await null;", "")],
)
def test_a_client_that_spins_is_stopped(monkeypatch, tapped, spin, where):
    monkeypatch.setenv("CHAOSLAB_CODE_LIMITS", "0.05")
    with pytest.raises(UsageError, match=rf"(?s)client\.mjs spins.*{where}"):
        tapped(spin)


@pytest.mark.parametrize(
    "code",
    [
        'throw new Error("oops");',
        'setTimeout(() => { throw new Error("oops"); });',
        'Promise.reject(new Error("oops"));',
    ],
)
def test_an_error_that_nothing_catches_is_reported_with_its_line(tapped, code):
    copy = tapped(code).run_until(1)
    [(_, text)] = copy.of_kind("crash")
    assert re.fullmatch(r"Error: oops\n +at .*client\.mjs:5:\d+\)?", text)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ('await fetch("http://127.0.0.1:PORT/")', "connected to 127.0.0.1:PORT"),
        ('await fetch("https://127.0.0.1:PORT/")', "connected with TLS to 127.0.0.1:PORT"),
        ('require("net").connect(PORT, "127.0.0.1")', "connected to 127.0.0.1:PORT"),
        ('require("http2").connect("http://127.0.0.1:PORT")', "http2.connect"),
        ('require("dns").promises.lookup("127.0.0.1")', 'dns.lookup("127.0.0.1")'),
        ('require("dgram").createSocket("udp4")', "dgram.createSocket"),
        ('require("child_process").execSync("true")', 'child_process.execSync("true")'),
        ('new (require("worker_threads").Worker)("", { eval: true })', "worker_threads.Worker"),
        ('await require("fs/promises").writeFile("saved", "")', "changed the file saved"),
        ('require("diagnostics_channel").subscribe("a", say)', "diagnostics_channel.subscribe"),
        ("process.exit(0)", "process.exit(0)"),
    ],
)
def test_something_real_stops_the_run_even_if_the_error_is_swallowed(tapped, code, named):
    top = 'import m from "module"; const require = m.createRequire(import.meta.url);'
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        with pytest.raises(UsageError) as stopped:
            tapped(f"try {{ {code.replace('PORT', port)} }} catch {{}}", top)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert named.replace("PORT", port) in str(stopped.value)
    assert "client.mjs:5" in str(stopped.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('import "absent";', "failed to import.*Cannot find package 'absent'"),
        ('import "./absent.js";', "failed to import.*absent.js"),
        ('import { absent } from "os";', "failed to import.*export named 'absent'"),
        ("\nexport const = 1;", r"failed to import.*client\.mjs"),
        ("\nnull.x;", r"failed to import.*TypeError.*client\.mjs:2"),
        ("export function launch() {}", "exports no function tap"),
    ],
)
def test_a_module_that_cannot_be_used_says_why(process_of, source, message):
    with pytest.raises(UsageError, match=f"(?s){message}"):
        Copy(process_of({"client.mjs": source}))


def test_a_missing_or_old_node_says_what_is_needed(tmp_path, monkeypatch):
    program = Program("client", str(tmp_path / "client.js"), tmp_path)
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    with pytest.raises(UsageError, match=r"needs Node 20\.18 or newer, and there is no `node`"):
        GuestProcess(program, tmp_path).step(0, 0, 0, [])
    (tmp_path / "node").write_text("#!/bin/sh\necho v18.19.0\n")
    (tmp_path / "node").chmod(0o755)
    with pytest.raises(UsageError, match=r"needs Node 20\.18 or newer, but .* v18\.19\.0"):
        GuestProcess(program, tmp_path).step(0, 0, 0, [])

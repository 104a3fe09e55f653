"""Real calls stop the run. Each aims at a listener that the test opened, which must stay idle."""

import select
import socket
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from chaoslab.errors import UsageError
from guest_driver import PYTHON
from guest_scripts import run_script

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")
LIBC = "import ctypes; libc = ctypes.CDLL(None); "


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guards")


@pytest.fixture
def outside():
    with (
        tempfile.TemporaryDirectory() as short,  # a Unix socket's path has little room
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(f"{short}/.s.PGSQL.1", family=socket.AF_UNIX) as unix,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        port, udp_port = tcp.getsockname()[1], udp.getsockname()[1]
        mark = Path(short, "mark")
        yield SimpleNamespace(
            port=port, udp=udp_port, unix=unix.getsockname(), folder=short, mark=mark
        )
        assert select.select([tcp, unix, udp], [], [], 0)[0] == []
        assert not mark.exists()


def refusal(folder, script):
    with pytest.raises(UsageError) as stopped:
        run_script(folder, script)
    return str(stopped.value)


def case(name, script, said, *marks, needs=None):
    if needs and PYTHON:
        marks = (pytest.mark.skip(reason=f"needs {needs} in the guest's interpreter"),)
    return pytest.param(script, said, id=name, marks=marks)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        case(
            "redis",
            "import redis; redis.Redis('localhost', {port}).get('key')",
            "connect to 127.0.0.1:{port}",
            needs="redis",
        ),
        case(
            "redis-asyncio",
            "async def main(): await __import__('redis').asyncio.Redis(port={port}).get('key')",
            ":{port}",
            needs="redis",
        ),
        case(
            "redis-unix",
            "import redis; redis.Redis(unix_socket_path='{unix}').get('key')",
            "connect to {unix}",
            needs="redis",
        ),
        case(
            "libpq",
            "import psycopg; psycopg.connect('host=127.0.0.1 port={port}')",
            "connect to 127.0.0.1:{port}, in compiled code",
            on_linux,
            needs="psycopg",
        ),
        case(
            "libpq-unix",
            "import psycopg; psycopg.connect('host={folder} port=1')",
            "connect to {unix}, in compiled code",
            on_linux,
            needs="psycopg",
        ),
        case(
            "urllib",
            "import urllib.request as r; r.build_opener(r.ProxyHandler({{}}))"
            ".open('http://127.0.0.1:{port}/')",
            "connect to 127.0.0.1:{port}",
        ),
        case(
            "bare-socket",
            "import _socket; _socket.socket().connect(('127.0.0.1', {port}))",
            "connect to 127.0.0.1:{port}",
        ),
        case(
            "udp",
            "import socket as s; s.socket(type=s.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp}))",
            "send to 127.0.0.1:{udp}",
        ),
        case(
            "udp-in-c",
            LIBC + "to = b'\\2\\0' + ({udp}).to_bytes(2) + bytes([127, 0, 0, 1]) + bytes(8); "
            "libc.sendto(libc.socket(2, 2, 0), b'x', 1, 0, to, 16)",
            "send to 127.0.0.1:{udp}, in compiled code",
            on_linux,
        ),
        # With that flag, no resolver would be asked even if the guard failed.
        case(
            "dns",
            "import _socket as s; s.getaddrinfo('db.invalid', 1, flags=s.AI_NUMERICHOST)",
            "look up db.invalid by DNS",
        ),
        case(
            "listener",
            "import socket; socket.create_server(('127.0.0.1', 0))",
            "listen on a port of its own",
        ),
        case("subprocess", "import subprocess as s; s.run(['touch', '{mark}'])", "`touch {mark}`"),
        case("system", "import os; os.system('touch {mark}')", "run `touch {mark}`"),
        case("fork", "import os; os.fork() or os._exit(0)", "fork a process"),
        case("fork-in-c", LIBC + "libc.fork() or libc._exit(0)", "another process", on_linux),
        *(
            case(
                f"multiprocessing-{way}",
                f"import multiprocessing as m; m.get_context('{way}').Process(target=int).start()",
                said,
            )
            for way, said in (("fork", "fork a process"), ("spawn", "multiprocessing"))
        ),
    ],
)
def test_a_real_call_stops_the_run_though_the_app_swallows_errors(folder, outside, script, said):
    text = refusal(folder, "pass\n" + script.format_map(vars(outside)))
    assert said.format_map(vars(outside)) in text.splitlines()[0]
    assert 'script.py", line 2' in text
    assert "fake" in text
    assert "base_url" in text


def test_a_call_from_a_worker_thread_names_its_line(folder, outside):
    script = f"""
        import asyncio, socket
        async def main():
            await asyncio.to_thread(lambda: socket.create_connection(("127.0.0.1", {outside.port})))
    """
    assert 'script.py", line 3, in <lambda>' in refusal(folder, script)


@on_linux
def test_compiled_code_that_blocks_signals_is_stopped_too(folder, outside):
    text = refusal(folder, LIBC + f"libc.system(b'touch {outside.mark}')")
    assert "to start a program, in compiled code" in text


def test_a_thread_that_compiled_code_started_may_not_wake_the_app(folder):
    script = """
        import asyncio, ctypes
        async def main():
            libc, loop, thread = ctypes.CDLL(None), asyncio.get_running_loop(), ctypes.c_void_p()
            wake = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: loop.call_soon_threadsafe(int))
            def start():
                libc.pthread_create(ctypes.byref(thread), None, wake, None)
                libc.pthread_join(thread, None)
            await asyncio.to_thread(start)
    """
    assert "thread that compiled code started" in refusal(folder, script)


def test_questions_about_this_machine_are_answered(folder):
    script = """
        import ctypes.util, os, platform, pwd, socket, uuid
        with socket.socket() as probe:  # as urllib3 does, to see what the system can do
            probe.bind(("127.0.0.1", 0))
        one, other = socket.socketpair()
        one.send(b"x")
        platform.processor(), platform.platform(), platform.architecture(), uuid.getnode()
        pwd.getpwuid(os.getuid()), socket.if_nameindex(), socket.getfqdn()
        print(other.recv(1), socket.gethostbyname(socket.gethostname()))
        print(ctypes.CDLL(ctypes.util.find_library("c")).abs(-3), ctypes.util.find_library("nope"))
    """
    assert run_script(folder, script) == "b'x' 127.0.0.1\n3 None\n"


def test_with_no_kernel_filter_a_compiled_driver_is_refused_at_its_import(folder):
    script = """
        import pathlib, sys
        from chaoslab_guest import guards, seccomp
        seccomp.install = lambda _: False
        guards.seal("server")
        pathlib.Path("pyodbc.py").touch()
        sys.path.append(".")
        import pyodbc
    """
    text = refusal(folder, script)
    assert "imports pyodbc" in text
    assert "only on Linux" in text

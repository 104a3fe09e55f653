import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chaoslab.engines.live.toxiproxy import program
from chaoslab.errors import UsageError
from lab_runs import chaoslab

STAND_IN = b"#!/bin/sh\necho toxiproxy-server version 2.11.0\n"


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(STAND_IN)
    path.chmod(0o755)
    return path


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no Toxiproxy and no Go."""
    monkeypatch.delenv("TOXIPROXY_SERVER", raising=False)
    for name in ("PATH", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path


@pytest.fixture
def release(bare, monkeypatch):
    folder = bare / "release"
    put(folder / program.release_name())
    digest = hashlib.sha256(STAND_IN).hexdigest()
    (folder / "checksums.txt").write_text(f"00  other\n{digest}  {program.release_name()}\n")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(program, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield folder
        server.shutdown()


def test_the_variable_comes_before_path_and_path_before_the_cache(bare, monkeypatch):
    assert program.find() is None
    assert put(program.cached_path()) == program.find()
    assert put(bare / "PATH" / "toxiproxy-server") == program.find()
    monkeypatch.setenv("TOXIPROXY_SERVER", str(bare / "mine"))
    with pytest.raises(UsageError, match="TOXIPROXY_SERVER"):
        program.find()
    assert put(bare / "mine") == program.find()


def test_without_go_the_release_is_downloaded(release):
    assert program.install(print) == program.find()
    assert program.version_of(program.find()) == "2.11.0"


def test_a_go_that_cannot_build_it_is_no_dead_end(bare, release):
    put(bare / "PATH" / "go").write_text("#!/bin/sh\necho too old >&2\nexit 1\n")
    said = []
    assert program.install(said.append) == program.find()
    assert "too old" in said[1]


def test_a_download_with_the_wrong_checksum_is_not_kept(release):
    (release / program.release_name()).write_bytes(STAND_IN + b"# changed\n")
    with pytest.raises(UsageError, match="SHA256"):
        program.install(print)
    assert list(program.cached_path().parent.iterdir()) == []


def test_doctor_and_run_name_what_is_missing(bare):
    doctor = chaoslab("doctor")
    assert doctor.returncode == 2
    assert "MISSING  toxiproxy-server" in doctor.stdout
    run = chaoslab("run", "calm", "--engine", "live", cwd=bare)
    assert run.returncode == 2
    assert "chaoslab doctor --install" in run.stderr
    assert not (bare / "runs").exists()

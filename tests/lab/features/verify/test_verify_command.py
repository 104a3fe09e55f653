"""`verify` as people run it: on real sockets, from Python, with a server that the lab restarts."""

import gzip
import sys
import tomllib
from pathlib import Path

import pytest

import chaoslab
import flawed_api
from chaoslab.runtime.sockets import free_port
from lab_runs import chaoslab as command
from lab_runs import needs_toxiproxy

SECRET = "typed-in-0123456789"
SERVER = """
import sys, trio
sys.path.insert(0, sys.argv[1])
from flawed_api import FlawedApi

api = FlawedApi(job_s=0.3)

async def serve(stream):
    try:
        await api.serve(stream)
    except ExceptionGroup:  # its caller hung up
        pass

async def main():
    async with trio.open_nursery() as nursery:
        await nursery.start(api.run)
        await trio.serve_tcp(serve, int(sys.argv[2]), host="127.0.0.1")

trio.run(main)
"""


def in_memory(folder):
    """A target whose server is sound, except that a restart loses its jobs and keys."""
    port, tests = free_port(), Path(flawed_api.__file__).parent
    (folder / "server.py").write_text(SERVER)
    text = flawed_api.FlawedApi().target(f"http://127.0.0.1:{port}", executions=False)
    start = [sys.executable, "server.py", str(tests), str(port)]
    more = {"start": start, "answer_timeout": "4s", "headers": {"X-Secret": SECRET}}
    return tomllib.loads(text) | more


@pytest.mark.programs
@pytest.mark.wall_clock
def test_only_the_restart_breaks_a_server_that_keeps_its_jobs_in_memory(tmp_path, monkeypatch):
    needs_toxiproxy()
    monkeypatch.chdir(tmp_path)
    result = chaoslab.verify(in_memory(tmp_path), out="out")
    unusual = {name: s.verdict for name, s in result.scenarios.items() if s.verdict != "pass"}
    assert (unusual, len(result.scenarios)) == ({"restart": "fail"}, 9), result.explanation
    assert result.probes["key-replay"].verdict == "pass"
    with pytest.raises(
        AssertionError, match=r"(?s)FAIL restart.*ran twice \(1 of 2.*Fix: .*database"
    ):
        result.assert_passed()

    files = [file for file in Path("out").rglob("*") if file.is_file()]
    stored = {file: file.read_bytes() for file in files}
    assert command("report", "out").returncode == 1
    assert [
        f.name for f in files if f.suffix in (".md", ".json") and f.read_bytes() != stored[f]
    ] == []
    assert "restart / careful" in command("explain", "out").stdout
    texts = [gzip.decompress(data) if f.suffix == ".gz" else data for f, data in stored.items()]
    assert not any(SECRET.encode() in text for text in texts)


@pytest.mark.wall_clock
def test_check_takes_a_dict_and_points_out_what_need_not_be_accepted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = chaoslab.check(in_memory(tmp_path) | {"check": {"accept": ["key-replay", "kill"]}})
    assert (result.accepted_but_passing, result.scenarios) == (("key-replay",), {})
    assert result.probes["key-replay"].verdict == "pass"
    assert [file.name for file in tmp_path.iterdir()] == ["server.py"]


@pytest.mark.parametrize("function", [chaoslab.verify, chaoslab.check])
def test_a_remote_target_is_refused_before_anything_is_sent(function):
    target = tomllib.loads(flawed_api.FlawedApi().target("https://api.invalid", executions=False))
    with pytest.raises(chaoslab.UsageError, match=r"about \d+ real jobs.*--allow-remote"):
        function(target)

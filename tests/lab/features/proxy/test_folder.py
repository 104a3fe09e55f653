"""What the proxy leaves in its folder, and what it says of it."""

import errno
import json
from pathlib import Path

import pytest

from chaoslab.errors import LabError, UsageError
from chaoslab.features.proxy import folder
from chaoslab.features.proxy.launch import proxy_until_stopped
from chaoslab.store.out_folder import UNFINISHED, claim
from chaoslab_reports.history import events as h
from lab.features.proxy.shop import TARGET


def history(name):
    start = h.RunStarted(0, h.FORMAT, name, "", "proxy", 1, 0, 60, ("web",), real_app=True)
    return [start, h.RunEnded(0)]


def files(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.is_file()}


@pytest.fixture
def out(tmp_path, capsys):
    with claim(tmp_path / "out") as results:
        folder.publish(results, history("earlier"))
    return results.path


@pytest.fixture
def proxy(out, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "a-token")
    (tmp_path / "target.toml").write_text(TARGET.format(url="http://127.0.0.1:1"))

    def proxy(run):
        monkeypatch.setattr("chaoslab.features.proxy.launch._serve", run)
        options = {"port": 0, "control_port": 0, "seed": 1, "out": out, "allow_remote": False}
        proxy_until_stopped("calm", str(tmp_path / "target.toml"), host="127.0.0.1", **options)

    return proxy


def test_every_output_opens_with_the_verdict_and_says_what_was_not_observed(out, capsys):
    capsys.readouterr()
    assert folder.report_on_proxy(out) == 3
    said, page = capsys.readouterr().out, (out / "report.html").read_text()
    result = json.loads((out / "proxy.json").read_text())
    assert said.strip().startswith("INCONCLUSIVE:")
    assert list(result.items())[1] == ("verdict", "inconclusive")
    assert "INCONCLUSIVE:" in page.partition("<header>")[2].partition("</p>")[0]
    assert all("executions were not observed" in text for text in (said, page, str(result)))


@pytest.mark.parametrize(("full_at", "said"), [(1, "Nothing is kept"), (4, "can finish it")])
def test_earlier_results_outlast_a_full_disk(out, monkeypatch, full_at, said):
    earlier, write_bytes, writes = files(out), Path.write_bytes, []

    def write_until_full(path, content):
        writes.append(path)
        if len(writes) >= full_at:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch, claim(out) as results:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(LabError, match=f"No space left on device.*{said}"):
            folder.publish(results, history("later"))
    assert files(out) == earlier
    with claim(out) as results:
        folder.publish(results, history("later"))
    assert json.loads((out / "proxy.json").read_text())["scenario"] == "later"
    assert not (out / UNFINISHED).exists()


def test_a_proxy_that_fails_replaces_nothing(out, proxy):
    async def fail(*arguments):
        raise RuntimeError

    earlier = files(out)
    with pytest.raises(RuntimeError):
        proxy(fail)
    assert files(out) == earlier
    assert folder.report_on_proxy(out / UNFINISHED) == 3
    assert "the proxy itself failed" in (out / UNFINISHED / "proxy.json").read_text()


def test_a_folder_that_is_in_use_is_refused_at_the_start(out, proxy):
    with claim(out), pytest.raises(UsageError, match="Another chaoslab command"):
        proxy(None)

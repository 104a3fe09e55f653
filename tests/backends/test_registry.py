"""The records of the back ends, and the example that adds one."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.systems.reference.backends.requirements import moved_to
from chaoslab_server import Settings
from chaoslab_server.backends import BACKENDS
from lab_runs import needs_toxiproxy
from recipes import ROOT, Recipe

SPOOL = "server/chaoslab_server/backends/spool.py"


def test_reading_the_records_imports_only_the_standard_library():
    program = """if True:
        import sys
        before = set(sys.modules)
        import chaoslab_server.backends
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"chaoslab_server"]


def test_settings_refuse_a_back_end_with_no_record():
    with pytest.raises(ValueError, match=r"one of pool, .* not 'celery'"):
        Settings(backend="celery")


def test_a_run_is_not_moved_away_from_its_back_ends_own_flaw(monkeypatch):
    monkeypatch.setitem(BACKENDS, "bullmq", replace(BACKENDS["bullmq"], flaws={"own": "errs"}))
    scenario = parse('duration = "1m"\nserver.workers = "bullmq"', "trial")
    spec = RunSpec(replace(scenario, server_flaws={"default": ("own",)}), "default", "live", 1)
    assert moved_to("bullmq", spec) == spec
    with pytest.raises(UsageError, match="temporal has no flaw own"):
        moved_to("temporal", spec)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return Recipe("spool", tmp_path_factory.mktemp("recipe"))


def test_a_new_record_reaches_the_commands_and_the_manual(recipe):
    assert "--spool-folder DIR For spool: where" in " ".join(
        recipe.chaoslab("serve", "--help").stdout.split()
    )
    assert "ok       spool" in recipe.chaoslab(*recipe.commands[0].split()).stdout
    assert "spool is a real program" in recipe.chaoslab("run", "spool.toml").stderr
    (recipe.folder / "idle.toml").write_text(
        'duration = "1m"\nstrategies.x.server_flaws = "no-checkpoints"'
    )
    assert 'it needs workers = "spool"' in recipe.chaoslab("run", "idle.toml").stderr
    program = """if True:
        from tools.reference import backends, commands, server_flaws
        print(backends.table(), commands.table(), server_flaws.table())
    """
    tables = recipe.python("-c", program).stdout
    assert "| `spool` | `.venv/bin/pip install -e '.[worker]'` | None |" in tables
    assert "- `--spool-folder DIR`: For spool: where it keeps jobs. Default: spool." in tables
    assert "- `no-checkpoints`: It starts a job over when its worker dies." in tables


def test_the_example_passes_the_linters(recipe):
    settings = ROOT / "pyproject.toml"
    for words in (
        ("ruff", "check", "--config", settings, SPOOL),
        ("ruff", "format", "--check", "--config", settings, SPOOL),
        ("mypy", "--strict", "--follow-imports=silent", SPOOL),
    ):
        done = recipe.python("-m", *words)
        assert done.returncode == 0, done.stdout


@pytest.mark.programs
@pytest.mark.wall_clock
def test_the_examples_sweep_shows_what_its_comment_says(recipe):
    needs_toxiproxy()
    done = recipe.chaoslab(*recipe.commands[1].split())
    assert done.returncode == 0 or "fell behind its clock" in " ".join(done.stdout.split()), done
    results = recipe.folder / "results"
    runs = json.loads((results / "results.json").read_text())["runs"]
    counted = ("shown", "failed_jobs", "steps_repeated", "compensations_missed")
    assert {
        (run["scenario"], run["strategy"]): [run["metrics"][name] for name in counted]
        for run in runs
    } == {
        ("spool[server.attempts=1]", "default"): [3, 3, 0, 0],
        ("spool[server.attempts=1]", "forgetful"): [3, 3, 0, 3],
        ("spool[server.attempts=3]", "default"): [3, 0, 3, 0],
        ("spool[server.attempts=3]", "forgetful"): [3, 0, 6, 0],
    }
    assert not (recipe.folder / "spool").exists()
    report = (results / "report.html").read_text()
    assert "jobs run on spool" in report
    assert "the server starts a job over when its worker dies" in report


@pytest.mark.programs
@pytest.mark.wall_clock
def test_the_example_keeps_the_contract(recipe):
    done = recipe.python(
        *("-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", recipe.folder / "scratch"),
        *(ROOT / "tests/backends/test_contract.py", "-k", "spool"),
    )
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout

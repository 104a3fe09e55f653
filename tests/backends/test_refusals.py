"""What cannot run is refused before anything starts, with the reason and the remedy."""

import pytest

from chaoslab.config.errors import ConfigError
from chaoslab.errors import UsageError
from chaoslab.plan.selection import select_runs
from chaoslab.scenario.load import parse
from chaoslab.systems.reference.backends.requirements import moved_to, require_backends
from chaoslab_server.backends import OUTSIDE_BACKENDS
from lab_runs import chaoslab


def refusal(*words, **options):
    done = chaoslab(*words, **options)
    assert done.returncode == 2, done
    return " ".join(done.stderr.split())


def test_sim_is_refused_with_what_live_needs(tmp_path):
    said = refusal("run", "worker-crash", cwd=tmp_path)
    assert "--engine live" in said
    assert "apt-get install redis-server" in said
    assert "--backend temporal" in refusal("run", "calm", "--workers", "temporal", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", OUTSIDE_BACKENDS)
def test_a_missing_program_or_package_names_its_install_command(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    monkeypatch.setattr(
        "chaoslab.systems.reference.backends.requirements.find_spec", lambda module: None
    )
    [spec] = select_runs(["multi-step"], ["default"], engine="live", seeds=[1], devices=None)
    with pytest.raises(UsageError, match=rf"pip install 'chaoslab\[{name}\]'.*not on PATH: inst"):
        require_backends([moved_to(name, spec)])


@pytest.mark.parametrize(
    ("scenario", "seeds", "devices", "reason"),
    [
        ("webhook-result", 1, 5, "a provider does these jobs"),
        ("worker-crash", 1, 5, "--point server.workers=bullmq"),
        ("multi-step", 1, 101, "Set `concurrency`"),
        ("multi-step", 7, 5, "14 runs"),
    ],
)
def test_runs_that_would_mislead_or_swamp_the_machine(scenario, seeds, devices, reason):
    specs = select_runs([scenario], [], engine="live", seeds=range(seeds), devices=devices)
    with pytest.raises(UsageError, match=reason):
        require_backends([moved_to("bullmq", spec) for spec in specs])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("job.steps = 2", "1, or 3"),
        ('job.fail_step = "charge"', "needs steps = 3"),
        ('server.workers = "temporl"', 'Did you mean "temporal"'),
        ('server.worker_timeout = "5s"', "needs other `workers`"),
        ('job = { steps = 3, run_by = "provider" }', "take no worker"),
        ('strategies.x.server_flaws = "no-compensation"', "needs steps = 3"),
        ('faults = { kind = "worker-crash", share = "50%" }', "the one worker"),
    ],
)
def test_a_key_that_cannot_take_effect(line, reason):
    with pytest.raises(ConfigError, match=reason):
        parse(f'duration = "1m"\n{line}', "trial")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("pool --redis redis://127.0.0.1", "--redis has no effect without --workers bullmq."),
        ("pool --worker-timeout 5", "no effect without --workers bullmq, temporal or sqs"),
        ("bullmq --temporal 127.0.0.1", "no effect"),
        ("bullmq --namespace mine", "no effect"),
        ("bullmq", "needs --redis, or CHAOSLAB_REDIS_URL"),
        ("temporal", "needs --temporal"),
        ("temporal --temporal http://127.0.0.1:7233", "HOST:PORT"),
        ("bullmq --redis http://:sesame@127.0.0.1", "not a Redis URL"),
        ("bullmq --redis redis://:sesame@", "not a Redis URL"),
        ("bullmq --redis redis://:sesame@127.0.0.1/jobs", "not a Redis URL"),
        ("bullmq --redis redis://127.0.0.1?timeout=3", "not a Redis URL"),
        ("bullmq --redis 6379", "not a Redis URL"),
        ("bullmq --worker-timeout nan", "from 1 to 3600"),
        ("bullmq --sqs-queue jobs", "--sqs-queue has no effect without --workers sqs."),
        ("sqs --sqs-queue jobs.fifo", "this is a FIFO queue"),
        ("sqs --sqs-queue http://sesame@127.0.0.1/0/jobs", "takes a queue's name"),
        ("bullmq --concurrency 1001", "at most 1,000"),
    ],
)
def test_options_of_serve(options, reason, monkeypatch, tmp_path):
    monkeypatch.delenv("CHAOSLAB_REDIS_URL", raising=False)
    said = refusal("serve", "--port", 0, "--workers", *options.split(), cwd=tmp_path)
    assert reason in said
    assert "sesame" not in said
    assert list(tmp_path.iterdir()) == []


def test_a_ledger_never_goes_into_another_file(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("\nmine")
    for name in ("notes.txt", "chaoslab.db"):
        assert "holds something else" in refusal(
            "serve", "--port", 0, "--ledger", name, cwd=tmp_path
        )
    assert notes.read_text() == "\nmine"

"""One seed gives one history, and every strategy meets the same plan."""

import pytest

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import load
from chaoslab_clients.platform import TimeLimitError
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import encode
from lab_runs import chaoslab_process, fault, one_device, play

EVERYTHING = (
    """
    duration = "4m"
    compare = ["default", "long-poll", "websocket", "sync", "naive"]
    [devices]
    count = 12
    start = "0s..5s"
    operations = 3
    think = "1s..9s"
    tap_again_after = "3s..30s"
    [job]
    duration = "10s..20s"
    failure_rate = "20%"
    [network]
    loss = "10%"
    [proxy]
    capacity = 8
    """
    + fault("network", "0s..40s", "9s", 'rtt = "700ms"\nbandwidth = "100 kbit/s"')
    + "".join(fault(kind, "0s..60s") for kind in ("nat-drop", "handover"))
    + "".join(fault(kind, "0s..60s", "1s..9s") for kind in ("offline", "lost-response"))
    + "".join(fault(kind, "70s..75s", "1s..9s") for kind in ("suspend", "kill"))
    + "".join(fault(kind, "9s..40s", "1s..9s") for kind in ("outage", "restart"))
)


def test_one_seed_gives_the_same_bytes_in_another_process_beside_other_runs(tmp_path):
    (tmp_path / "test.toml").write_text(EVERYTHING)
    chaoslab_process("run", "test.toml", "--out", "all", cwd=tmp_path, PYTHONHASHSEED="1")
    alone = ("--strategy", "websocket", "--out", "alone")
    chaoslab_process("run", "test.toml", *alone, cwd=tmp_path, PYTHONHASHSEED="2")
    rows, own_rows = (
        [
            row
            for row in (tmp_path / out / "operations.csv").read_bytes().splitlines()
            if b",websocket," in row
        ]
        for out in ("all", "alone")
    )
    assert rows == own_rows
    assert len(rows) == 36
    histories = sorted((tmp_path / "all" / "histories").iterdir())
    for file, strategy in zip(histories, load(str(tmp_path / "test.toml")).compare, strict=True):
        assert file.read_bytes() == encode(play(EVERYTHING, strategy).events)


def test_another_seed_gives_another_history():
    assert play(EVERYTHING, seed=1).times(h.Tapped) != play(EVERYTHING, seed=2).times(h.Tapped)


def test_every_strategy_meets_the_same_taps_and_faults():
    runs = [play(EVERYTHING, strategy) for strategy in ("default", "websocket", "naive-poll")]
    taps = [[(o.id, o.submitted_at) for o in played.run.operations] for played in runs]
    began = [sorted((f.at, f.fault, f.device or 0) for f in p.of(h.FaultBegan)) for p in runs]
    assert taps[0] == taps[1] == taps[2]
    assert began[0] == began[1] == began[2]


def test_every_strategy_meets_the_same_jobs():
    text = 'duration = "1m"\n[devices]\ncount = 9\n[job]\nduration = "1s..30s"\nfailure_rate = 0.5'

    def jobs(played):
        made = {event.job: event for event in played.of(h.JobCreated)}
        ends = played.of(h.JobEnded)
        return {made[e.job].operation: (round(e.at - made[e.job].at, 3), e.state) for e in ends}

    by_sse = jobs(play(text, "default"))
    assert by_sse == jobs(play(text, "sync"))
    assert {state for _, state in by_sse.values()} == {"completed", "failed"}


@pytest.mark.parametrize("strategy", ["default", "long-poll", "websocket", "poll", "sync"])
def test_the_safeguards_hold_under_all_nine_faults_at_once(strategy):
    played = play(EVERYTHING, strategy)
    assert (played["wrong_outcome"], played["duplicate_jobs"]) == (0, 0)
    assert len(played.of(h.EndShown)) == played["operations"] == 36


def test_heavy_loss_charges_twice_without_a_key():
    run = assess(simulate(RunSpec(load("packet-loss"), "no-key")))
    assert run.metrics["duplicate_jobs"] > 0
    assert run.verdict == "pass"


@pytest.mark.parametrize("strategy", ["default", "long-poll", "websocket", "poll"])
def test_a_run_may_end_with_requests_on_their_way(strategy):
    played = play('duration = "2s"\n[devices]\ncount = 60\nstart = "1s..1.99s"', strategy)
    assert played["undecided"] == 60
    assert 0 < len(played.of(h.JobCreated)) < 60


def test_a_timeout_is_stored_by_its_type_and_not_by_its_words(monkeypatch):
    class Reworded(TimeLimitError):
        def __str__(self):
            return "took too long"

    monkeypatch.setattr("chaoslab.devices.clock.TimeLimitError", Reworded)
    events = one_device(fault("nat-drop", "250ms")).events
    first = next(event for event in events if isinstance(event, h.Attempted))
    assert (first.route, first.result) == ("submit", h.TIMED_OUT)

"""A history is written while its run goes on, and half of one is never taken for whole."""

import gzip
import io

import pytest

from chaoslab.engines.sim.engine import simulate, simulate_into
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.history.stored import HistoryFile, Writer, decode, encode, read

SCENARIO = """
duration = "30s"
devices = { count = 25, start = "0s..5s" }
job = { duration = "20s", progress_events = 90 }
"""
SPEC = RunSpec(parse(SCENARIO, "test"), "default")
EVENTS = [SPEC.first_event(), *(h.JobProgressed(n / 7, f"job-{n}", 0.5) for n in range(30_000))]


class BrieflyFullDisk(io.BytesIO):
    def __init__(self, failing_write):
        super().__init__()
        self._writes_left = failing_write

    def write(self, data):
        self._writes_left -= 1
        if self._writes_left == 0:
            raise OSError("no space left")
        return super().write(data)


def test_a_streamed_run_stores_the_same_bytes_as_one_held_in_memory():
    simulate_into(file := io.BytesIO(), SPEC)
    events = simulate(SPEC)
    assert file.getvalue() == encode(events)
    assert decode(file.getvalue()) == events
    assert len(gzip.decompress(file.getvalue()).splitlines()) == len(events)


@pytest.mark.parametrize("failing_write", [1, 2, 3])
def test_one_failed_write_stops_a_run_midway_and_leaves_nothing_readable(
    failing_write, monkeypatch
):
    ended = []
    monkeypatch.setattr("chaoslab.engines.sim.engine.RunEnded", ended.append)
    with pytest.raises(OSError, match="no space left"):
        simulate_into(file := BrieflyFullDisk(failing_write), SPEC)
    assert not ended
    with pytest.raises(h.HistoryError, match="damaged"):
        decode(file.getvalue())


def test_events_reach_the_file_before_the_writer_is_finished():
    writer = Writer(file := io.BytesIO())
    for event in EVENTS:
        writer.add(event)
    unfinished = file.getvalue()
    writer.finish()
    assert len(unfinished) > len(file.getvalue()) / 2
    assert decode(file.getvalue()) == EVENTS
    with pytest.raises(h.HistoryError, match="damaged"):
        decode(unfinished)


def test_reading_gives_events_before_the_whole_file_is_read():
    stored = encode(EVENTS)
    events = read(file := io.BytesIO(stored))
    assert [next(events), next(events)] == EVENTS[:2]
    assert file.tell() < len(stored)


def test_one_pass_over_a_file_is_enough_for_the_measures_and_for_a_story(tmp_path):
    events = simulate(SPEC)
    (path := tmp_path / "history").write_bytes(encode(events))
    stored = HistoryFile(path)
    assert assess(iter(stored)) == assess(events)
    assert timeline_of(iter(stored), "d3-1") == timeline_of(events, "d3-1")
    assert (len(stored), stored[-1]) == (len(events), events[-1])

"""The rules by which Perfetto lays a trace out, as seen in its version 52."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest

from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.render.trace import to_trace
from lab_runs import fault, one_device

CASES = {
    "nat drop": ('[network]\nhttp = "2"\n' + fault("nat-drop", "5s"), "watchdog-only"),
    "loss": ('[network]\nloss = "20%"', "long-poll"),
    "suspend": (fault("suspend", "5s", "60s"), "default"),
    "replay": (fault("nat-drop", "5s"), "default"),
    "duplicate": (fault("lost-response", "0s", "1s"), "naive"),
}


def trace_of(case):
    """A trace's events, and its threads' names and slices in the order of their IDs."""
    rest, base = CASES[case]
    trace = to_trace(timeline_of(one_device(rest, base=base).events, "d0-1"))
    events, slices = json.loads(trace)["traceEvents"], defaultdict(list)
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    for event in (each for each in events if each["ph"] != "M"):
        slices[event["tid"]].append(event)
    assert names.keys() == slices.keys()
    return events, [(names[tid], slices[tid]) for tid in sorted(names)]


@pytest.mark.parametrize("case", CASES)
def test_it_opens_unfolded_with_the_lanes_in_order(case):
    events, threads = trace_of(case)
    assert len({event["pid"] for event in events}) == 1  # several are folded, and sorted anew
    lanes = [*dict.fromkeys(name.removesuffix(" events") for name, _ in threads)]
    assert lanes == ["outcome", "where the time went", "person", "app", "network", "server"]


@pytest.mark.parametrize("case", CASES)
def test_no_slices_cross_and_moments_have_their_own_row(case):
    for name, slices in trace_of(case)[1]:
        assert {each["ph"] for each in slices} == {"i" if name.endswith(" events") else "X"}
        assert all(a["ts"] + a.get("dur", 0) <= b["ts"] for a, b in pairwise(slices))


def test_the_outcome_and_its_cause_are_in_a_slice():
    threads = dict(trace_of("nat drop")[1])
    [outcome], [dead] = threads["outcome"], threads["network"]
    assert (outcome["name"], outcome["cat"]) == ("d0-1: missed", "problem")
    assert "fresh_connection" in outcome["args"]["why"]
    assert (dead["name"], dead["ts"]) == ("the connection is dead", 5_000_000)


def test_a_replay_of_many_events_is_one_mark():
    shown = [e for e in dict(trace_of("replay")[1])["person events"] if "progress" in e["name"]]
    assert len({each["ts"] for each in shown}) == len(shown)
    assert any(each["name"].endswith(" times)") for each in shown)

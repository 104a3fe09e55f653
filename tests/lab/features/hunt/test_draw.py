"""Random schedules: what they cover, and what a new kind of fault does to them."""

from collections import Counter
from dataclasses import replace

import pytest

from chaoslab.faults.record import fault_types
from chaoslab.features.hunt import draw
from chaoslab.features.hunt.draw import blank_schedule, choices_of, draw_schedule
from chaoslab.scenario.load import parse
from chaoslab.scenario.write import write_scenario
from chaoslab_clients.stacks import STACKS

BLANK = blank_schedule(parse('duration = "9m"', "test"), "default")


def schedules(count):
    return [draw_schedule(BLANK, 1, number) for number in range(count)]


def test_schedules_cover_every_fault_and_all_heal():
    drawn = schedules(300)
    faults = [fault for each in drawn for fault in each.faults]
    assert {each.devices.count for each in drawn} == {1, 2, 3}
    assert {len(each.faults) for each in drawn} == {1, 2, 3, 4}
    only_aimed = {"backlog", "slow-server"}
    assert {fault.kind for fault in faults} == set(fault_types()) - {"worker-crash"} - only_aimed
    instant = {"nat-drop", "handover", "kill", "restart", "deploy"}
    assert {fault.kind for fault in faults if not fault.lasts} == instant
    assert all(parse(write_scenario(each), "x").faults == each.faults for each in drawn)


def test_every_kind_is_equally_likely_where_all_can_hit():
    with_pages = [each for each in schedules(1_500) if "web" in each.devices.kinds()]
    kinds = Counter(fault.kind for each in with_pages for fault in each.faults)
    mean = kinds.total() / len(kinds)
    assert all(abs(count - mean) < 3 * mean**0.5 for count in kinds.values())


@pytest.mark.parametrize("place", [0, 4, len(fault_types())])
def test_a_new_kind_changes_only_the_faults_that_it_wins(place, monkeypatch):
    before = schedules(500)
    kinds = list(fault_types().values())
    kinds.insert(place, new := replace(fault_types()["network"], name="new"))
    monkeypatch.setitem(fault_types(), "new", new)
    monkeypatch.setattr(draw, "fault_types", lambda: {kind.name: kind for kind in kinds})
    unchanged = 0
    for old, now in zip(before, schedules(500), strict=True):
        assert replace(now, faults=old.faults) == old
        pairs = zip(old.faults, now.faults, strict=True)
        assert all(fault == other for fault, other in pairs if other.kind != "new")
        if all(fault.kind != "new" for fault in now.faults):
            assert write_scenario(now) == write_scenario(old)
            unchanged += 1
    assert 350 < unchanged < 430


def setups(text="", **options):
    choices = choices_of(parse(f'duration = "1m"\n{text}', "test"), options)
    drawn = [draw_schedule(BLANK, 1, number, choices) for number in range(60)]
    return {(s.devices.stack_of(k).name, s.network.http) for s in drawn for k in s.devices.kinds()}


def test_every_stack_is_drawn_on_both_protocols_unless_an_option_or_the_file_names_one():
    both = ("1.1", "2")
    assert setups() == setups('devices.kind = "mixed"') == {(s, h) for s in STACKS for h in both}
    assert setups('network.http = "1.1"') == {(stack, "1.1") for stack in STACKS}
    ours = 'network.http = "1.1"\ndevices = { kind = "mobile", mobile = "react-native" }'
    assert setups(ours) == {("react-native", "1.1")}
    assert setups(ours, http="2", kind=" Web", browser="firefox") == {("firefox", "2")}
    swept = 'sweep.network.http = ["1.1", "2"]'
    assert setups(swept, kind="mobile", mobile="okhttp") == {("okhttp", http) for http in both}


def test_fixing_the_protocol_and_the_stacks_changes_nothing_else():
    choices = choices_of(BLANK, {"http": "2", "mobile": "okhttp", "browser": "firefox"})
    for number, free in enumerate(schedules(30)):
        fixed = draw_schedule(BLANK, 1, number, choices)
        assert (fixed.job, fixed.faults) == (free.job, free.faults)

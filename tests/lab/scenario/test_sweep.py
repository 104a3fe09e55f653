"""A [sweep] makes a scenario of each point, and a point can be run alone."""

import shlex
from dataclasses import dataclass, replace
from typing import Annotated

import pytest

from chaoslab.config.errors import ConfigError
from chaoslab.config.values import count
from chaoslab.engines.live.channel import Assignment
from chaoslab.errors import UsageError
from chaoslab.faults.record import FaultOptions, fault_types
from chaoslab.plan.selection import select_runs
from chaoslab.scenario.load import parse
from chaoslab.scenario.schema import COMMON_FAULT_KEYS, FAULT_KEYS

TWO_KEYS = """
duration = "1m"
compare = ["default"]
network.Loss = "50%"
[sweep]
job.duration = ["1s", "1 min"]
"Network.loss" = ["0%", 0.1, "30%"]
metrics = "Requests"
[[expect]]
where = { job.duration = "60s", network.loss = ["10%", "30%"] }
lost = 0
"""


def select(path, *points, devices=None):
    return select_runs([str(path)], [], engine="sim", seeds=[1], devices=devices, points=points)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "grid.toml").write_text(TWO_KEYS)
    return tmp_path / "grid.toml"


def test_each_point_has_its_values_and_only_its_own_expectations():
    points = parse(TWO_KEYS, "grid").points
    assert [(p.job.duration.low, p.network.loss, len(p.expect)) for p in points] == [
        *((1, 0, 0), (1, 0.1, 0), (1, 0.3, 0)),
        *((60, 0, 0), (60, 0.1, 1), (60, 0.3, 1)),
    ]
    last = points[-1]
    assert last.name == "grid[job.duration=1 min,network.loss=30%]"
    assert [(key.value, key.unit) for key in last.point.keys] == [(60, "seconds"), (0.3, "share")]
    assert (last.point.sweep, last.point.metrics) == ("grid", ("requests",))


def test_a_replay_command_names_just_its_own_point(file):
    for spec in select(file, devices=3):
        words = shlex.split(spec.replay_command())
        points = [words[at + 1] for at, word in enumerate(words) if word == "--point"]
        assert select(file, *points, devices=3) == [spec]


def test_a_point_is_spelled_loosely_and_an_unknown_one_is_named(file):
    assert len(select(file, "Job.Duration = 1min")) == 3
    with pytest.raises(UsageError, match=r"no point 'network\.loss=5%'.*network\.loss=30%"):
        select(file, "network.loss=5%")


def test_points_that_look_alike_stay_apart_and_values_of_one_key_add_up(tmp_path):
    file = tmp_path / "alike.toml"
    file.write_text('duration = "1m"\ncompare = "poll"\nsweep.job.duration = ["2-5s", "25s", "4s"]')

    def chosen(*values):
        specs = select(file, *(f"job.duration={value}" for value in values))
        return [tuple(spec.scenario.job.duration) for spec in specs]

    assert chosen("2-5s") == chosen("2 - 5 S") == [(2, 5)]
    assert chosen("4s", "25s") == [(25, 25), (4, 4)]


def test_a_key_needs_to_matter_at_one_point_only():
    text = 'duration = "1m"\njob.poison = "hang"\nsweep.job.poison_rate = [0, 0.1]'
    assert len(parse(text, "grid").points) == 2


def test_a_held_request_cannot_carry_messages(tmp_path):
    (tmp_path / "held.toml").write_text('duration = "1m"\ncompare = "sync"\nmessages.every = "1s"')
    with pytest.raises(UsageError, match="cannot send the job"):
        select(tmp_path / "held.toml")


def test_the_live_engine_gets_the_same_point(file):
    spec = select(file, devices=2)[-2]
    assert Assignment.of(spec, [1, 2]).spec().first_event().point == spec.scenario.point
    assert Assignment.of(spec, [1, 2]).spec().scenario.network.loss == 0.1


def test_keys_of_faults_and_strategies_can_be_swept():
    text = """
        duration = "1m"
        faults = [{ kind = "offline" }]
        strategies."v1.2".base = "websocket"
        sweep = { faults.1.for = ["1s", "2s"], "strategies.v1.2.watchdog" = ["9s", false] }
    """
    points = parse(text, "grid").points
    found = [(p.faults[0].lasts.low, p.strategies["v1.2"].watchdog) for p in points]
    assert found == [(1, 9), (1, None), (2, 9), (2, None)]
    assert [p.point.keys[1].value for p in points[:2]] == [9, None]


def test_devices_leaves_a_swept_count_alone(tmp_path):
    (tmp_path / "herd.toml").write_text('duration = "1m"\nsweep.devices.count = [1, 2]')
    specs = select(tmp_path / "herd.toml", devices=50)
    assert {spec.scenario.devices.count for spec in specs} == {1, 2}


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("sweep = 3", "expected a table"),
        ("[sweep]", "found 0 keys"),
        ("sweep.loss = [0, 0.1]", 'Did you mean "network.loss"?'),
        ("sweep.network.los = [0, 0.1]", 'Did you mean "network.loss"?'),
        ("sweep.faults.1.for = ['1s', '2s']", "expected a key with its table"),
        ("sweep.network.loss = '0%, 10%'", "a list of 2 to 400 values"),
        ("sweep.network.loss = [0.1, '10%']", "twice"),
        ("sweep.network.loss = [0, 30]", 'write "30%"'),
        ("sweep.network.loss = [[0], [0.1]]", "single values"),
        ("sweep = { network.loss = [0, 0.1], metrics = ['shwn'] }", 'Did you mean "shown"?'),
        ("sweep.network = { loss = [0, 0.1], tls = [true, false], rtt = [0, '1s'] }", "3 keys"),
        ("sweep.devices.start = ['0s', '2m']", "with devices.start=2m: `start` in [devices]"),
        (
            f"sweep.devices = {{ count = {[*range(1, 22)]}, operations = {[*range(1, 21)]} }}",
            "420 points",
        ),
        ("expect = { where.network.loss = 0, lost = 0 }", "the file has none"),
        ("sweep.network.loss = [0, 0.1]\nexpect = { where.network.rtt = 0, lost = 0 }", "swept"),
        ("sweep.network.loss = [0, 0.1]\nexpect = { where.network.loss = 0.2, lost = 0 }", "0.2"),
        ("sweep.network.loss = [0, 0.1]\nexpect = { where.network.loss = [], lost = 0 }", "empty"),
        ("job = { progress_every = '1s', progress_events = 3 }", "keep one of them"),
        ("job.duration = '1h'\nmessages.every = '10ms'", "at most 10,000 in one job"),
        ("job.upload = '100 MB'", "at most 2 GB in all"),
        ("job.upload = 20", "a size with its unit"),
        ("provider.work = '1s'", 'needs run_by = "provider"'),
        ("strategies.a.server_flaws = 'webhook-unverified'", 'needs run_by = "provider"'),
        ("job = { run_by = 'provider', poison_rate = 0.1 }", "take no worker"),
        ("job.run_by = 'provider'\nmessages.every = '1s'", "no messages"),
        ("job.run_by = 'provider'\nserver.concurrency = 2", 'needs run_by = "pool"'),
        ("job.poison = 'hang'", "needs a `poison_rate`"),
        ("messages.size = '1 kB'", "needs `every`"),
        ("radio.tail_power = 1", "a power with its unit"),
    ],
)
def test_a_mistake_is_named(text, part):
    with pytest.raises(ConfigError) as caught:
        parse(f'duration = "1m"\n{text}', "trial")
    assert part in str(caught.value)


def test_two_kinds_of_fault_each_read_a_key_of_one_name_in_their_own_way(monkeypatch):
    @dataclass(frozen=True)
    class Counted(FaultOptions):
        loss: Annotated[int, count(1, 99), "Packets"] = 1

    other = replace(fault_types()["offline"], name="other", options=Counted)
    monkeypatch.setitem(fault_types(), "other", other)
    monkeypatch.setitem(FAULT_KEYS, "other", COMMON_FAULT_KEYS | {"loss": count(1, 99)})
    text = """
        duration = "1m"
        faults = [{ kind = "network" }, { Kind = "Other" }]
        sweep = { faults.1.loss = ["5%", "9%"], faults.2.loss = [5, 9] }
    """
    last = parse(text, "grid").points[-1]
    assert [fault.options.loss for fault in last.faults] == [0.09, 9]
    assert [key.unit for key in last.point.keys] == ["share", "number"]
    with pytest.raises(ConfigError, match='only a "network" or "other" fault takes this key'):
        parse('duration = "1m"\nfaults = { kind = "kill", loss = 5 }', "trial")

"""What a correct file turns into."""

import pickle
from dataclasses import fields, replace

import pytest

from chaoslab.config.spelling import find
from chaoslab.config.times import Range
from chaoslab.faults.network import NetworkOptions
from chaoslab.faults.record import Fault
from chaoslab.faults.suspend import SuspendOptions
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.network.settings import Network
from chaoslab.scenario.load import parse
from chaoslab.scenario.model import DeviceSettings, Expect, Scenario
from chaoslab.scenario.schema import KEYS, STRATEGY
from chaoslab_clients.presets import LIBRARIES
from chaoslab_clients.strategy import BUILT_IN, NO_REMEDIES, Strategy
from chaoslab_reports.history.events import Expectation


def read(text: str) -> Scenario:
    return parse(f'duration = "3m"\n{text}', "trial")


def test_only_the_duration_is_required() -> None:
    text = 'duration = "3m"'
    known = BUILT_IN | {name: each.strategy for name, each in LIBRARIES.items()}
    assert parse(text, "trial") == Scenario("trial", 180, known, source=text, argument="trial")


def test_sections_forgive_case_and_separators() -> None:
    scenario = read("""
        [Devices]
        COUNT = "20"
        kind = " Mobile "
        tap-again-after = "2..4s"
        [network]
        "NAT idle" = "1 min"
        loss = "30 %"
        bandwidth = "64 kB/s"
        tls = "no"
        [proxy]
        buffering = "NGINX"
        capacity = 50
    """)
    assert scenario.devices == DeviceSettings(count=20, kind="mobile", tap_again_after=Range(2, 4))
    assert scenario.network == Network(loss=0.3, bandwidth=512e3, nat_idle=60, tls=False)
    assert scenario.proxy == GatewaySettings(buffering="nginx", capacity=50)
    assert pickle.loads(pickle.dumps(scenario)) == scenario


def test_false_switches_off() -> None:
    scenario = read("""
        devices.tap_again_after = false
        network = { nat_idle = false, bandwidth = false }
        proxy = { idle_timeout = false, capacity = false, buffering = false }
    """)
    assert (scenario.devices, scenario.network, scenario.proxy) == (
        DeviceSettings(),
        Network(),
        GatewaySettings(),
    )


def test_faults() -> None:
    scenario = read("""faults = [
        { kind = "NAT_drop", at = "15s" },
        { kind = "suspend", after = "Accepted", for = "1..6h", share = 0.5, connections = "kept" },
        { kind = "network", loss = 0 },
        { kind = "restart", for = 0, share = "100%" },
    ]""")
    assert scenario.faults == (
        Fault("nat-drop", at=Range(15, 15)),
        Fault(
            "suspend",
            after="accepted",
            lasts=Range(3600, 21600),
            share=0.5,
            options=SuspendOptions("kept"),
        ),
        Fault("network", options=NetworkOptions(loss=0)),
        Fault("restart", lasts=Range(0, 0)),
    )


def test_single_brackets_make_a_list_of_one() -> None:
    scenario = read('[faults]\nkind = "kill"\n[expect]\nlost = 0')
    assert scenario.faults == (Fault("kill"),)
    assert scenario.expect == (Expect(Expectation("lost", "==", 0)),)


def test_a_strategy_builds_on_its_base_wherever_that_is_defined() -> None:
    scenario = read("""
        [strategies."Später 👩‍🔬 <b>"]
        base = "Deaf_Socket"
        retries = 2
        [strategies.deaf-socket]
        base = "websocket"
        watchdog = false
    """)
    assert scenario.compare == (*Scenario.compare, "Später 👩‍🔬 <b>", "deaf-socket")
    expected = Strategy(transport="websocket", watchdog=None, retries=2, **NO_REMEDIES)
    assert scenario.strategies["Später 👩‍🔬 <b>"] == expected
    assert find("DEAF socket", scenario.strategies) == "deaf-socket"
    assert find("deaf", scenario.strategies) is None


@pytest.mark.parametrize(
    ("base", "line", "change"),
    [
        ("default", "retries = false", {"retries": 0}),
        ("default", "retries = 1", {"retries": 1}),
        ("default", "retries = true", {"retries": None}),
        ("default", 'retries = "Forever"', {"retries": None}),
        ("naive", "watchdog = true", {"watchdog": 35}),
        ("naive", 'watchdog = "20s"', {"watchdog": 20}),
        ("adaptive", "fallback = false", {"fallback": None}),
        ("websocket", 'fallback = "SSE"', {"fallback": "sse"}),
    ],
)
def test_strategy_values(base: str, line: str, change: dict[str, object]) -> None:
    scenario = read(f'[strategies.mine]\nbase = "{base}"\n{line}')
    assert scenario.strategies["mine"] == replace(BUILT_IN[base], **change)


def test_every_field_of_a_strategy_is_a_key() -> None:
    assert KEYS[STRATEGY].keys() - {"client", "python", "node"} == {
        "base",
        "server_flaws",
        *(field.name for field in fields(Strategy)),
    }


def test_each_metric_gives_one_expectation() -> None:
    scenario = read("""
        [[expect]]
        strategy = ["Naive", "long_poll"]
        kind = "web"
        engine = "sim"
        min_devices = 500
        shown = "all"
        Duplicate-Jobs = "> 0"
    """)
    assert scenario.expect == (
        Expect(Expectation("shown", "==", "all", "web"), ("naive", "long-poll"), "sim", 500),
        Expect(Expectation("duplicate_jobs", ">", 0, "web"), ("naive", "long-poll"), "sim", 500),
    )
    assert scenario.compare == (*Scenario.compare, "naive")


@pytest.mark.parametrize(
    ("line", "comparison", "value"),
    [
        ('requests = "= 3"', "==", 3),
        ('shown = "< ALL"', "<", "all"),
        ('notice_p99_s = "<= 1 min"', "<=", 60),
        ('notice_p99_s = "<2.5"', "<", 2.5),
        ("overload_s = 4", "==", 4),
        ('progress_seen = "≥ 90%"', ">=", 0.9),
        ('progress_seen = "> 0"', ">", 0),
        ('storm_rate = "> 12.5"', ">", 12.5),
    ],
)
def test_expected_values(line: str, comparison: str, value: object) -> None:
    expectation = read(f"[[expect]]\n{line}").expect[0].expectation
    assert (expectation.comparison, expectation.value) == (comparison, value)

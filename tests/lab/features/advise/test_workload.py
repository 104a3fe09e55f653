"""The options of `chaoslab advise`, as people type them."""

import pytest

from chaoslab.errors import UsageError
from chaoslab.features.advise.usual import usual_pick
from chaoslab.features.advise.workload import WorkloadOptions, read_workload
from chaoslab.gateway.settings import GatewaySettings


def workload(**options):
    return read_workload(WorkloadOptions(**options))


@pytest.mark.parametrize(
    ("typed", "gap"),
    [
        ("5/s", 0.2),
        ("5 per second", 0.2),
        ("30 msgs/min", 2),
        ("6 a minute", 10),
        ("10 Hz", 0.1),
        ("1/5s", 5),
        ("Every 2s", 2),
        ("every second", 1),
        ("250ms", 0.25),
    ],
)
def test_rates_as_people_type_them(typed, gap):
    assert workload(messages=typed).down_every == pytest.approx(gap)


def test_words_as_people_type_them():
    found = workload(
        job="20-30 s",
        proxy=["Buffering, No WebSocket"],
        idle_timeout="1 min",
        network="4G",
        loss="5 %",
    )
    assert found.proxy == GatewaySettings("always", websocket=False, idle_timeout=60)
    assert (found.mix, found.link.loss, found.link.rtt) == ({"mobile": 1}, 0.05, 0.1)
    assert workload(app="mobile").network_name == "cellular"
    assert workload(app="web", network="cellular").mix == {"web": 1}


@pytest.mark.parametrize(
    ("option", "options"),
    [
        ("--job", {"job": "30"}),
        ("--job", {"job": "0s"}),
        ("--job", {"job": "2 days", "waits": "no"}),
        ("--job", {"job": "13h"}),
        ("--messages", {"messages": "5"}),
        ("--messages", {"messages": "0/s"}),
        ("--messages", {"messages": "51/s"}),
        ("--messages", {"messages": "1/min"}),
        ("--messages", {"messages": "1/s", "waits": "no"}),
        ("--direction", {"direction": "both"}),
        ("--direction", {"messages": "1/s", "direction": "sideways"}),
        ("--progress", {"messages": "1/s", "progress": "3"}),
        ("--steps", {"steps": "0"}),
        ("--waits", {"waits": "maybe"}),
        ("--proxy", {"proxy": ["ngnix"]}),
        ("--proxy", {"proxy": ["plain", "buffering"]}),
        ("--idle-timeout", {"idle_timeout": "0"}),
        ("--network", {"network": "dial-up"}),
        ("--rtt", {"rtt": "100"}),
        ("--loss", {"loss": "1"}),
        ("--loss", {"loss": "90%"}),
        ("--app", {"app": ""}),
        ("--http", {"http": "3"}),
        ("--mobile", {"mobile": "ios"}),
        ("--mobile", {"mobile": "okhttp", "app": "web"}),
        ("--browser", {"browser": "firefox", "app": "mobile"}),
        ("--app", {"app": "70% web, 70% mobile"}),
        ("--app", {"app": "70 mobile"}),
        ("--app", {"app": "web 30% mobile"}),
        ("--proxy", {"proxy": ["alb", "cloudfront"]}),
        ("--patience", {"patience": "20"}),
        ("--patience", {"patience": "2h"}),
        ("--per-day", {"per_day": "0"}),
        ("--per-day", {"per_day": "10.000"}),
        ("--rate", {"rate": ["nat-drop"]}),
        ("--rate", {"rate": ["flood=1%"]}),
        ("--rate", {"rate": ["nat-drop=5"]}),
        ("--rate", {"rate": ["nat-drop=often"]}),
        ("--rate", {"rate": ["nat-drop=1/s"]}),
        ("--rate", {"rate": ["lost-response=1/h"]}),
        ("--rate", {"rate": ["mobile:handover=1%"], "app": "web"}),
        ("--rate", {"rate": ["handover=1%", "Handover=2%"]}),
        ("--background", {"background": "10%", "waits": "no"}),
        ("--background", {"background": "10%", "rate": ["background=5%"]}),
        ("--away", {"away": "10s", "background": "never"}),
    ],
)
def test_a_mistake_names_its_option(option, options):
    with pytest.raises(UsageError, match=f"^{option}: "):
        workload(**options)


@pytest.mark.parametrize(
    ("options", "web"),
    [
        ({"app": "70% mobile"}, 0.3),
        ({"app": "Mobile=70 %"}, 0.3),
        ({"app": "30% web and 70% mobile"}, 0.3),
        ({"app": "mobile:70%,web:30%"}, 0.3),
        ({"app": "mixed"}, 0.5),
        ({"app": "web,mobile"}, 0.5),
        ({"mobile": "okhttp", "browser": "firefox"}, 0.5),
    ],
)
def test_a_mix_is_marked_as_assumed_unless_its_shares_were_given(options, web):
    found = workload(**options)
    assert found.mix == pytest.approx({"web": web, "mobile": 1 - web})
    assert ("mix" in found.assumed) == (web == 0.5)


@pytest.mark.parametrize(
    ("typed", "every", "share"),
    [
        ("2%", None, 0.02),
        ("0.02", None, 0.02),
        ("3/h", 1200, 0),
        ("every 20m", 1200, 0),
        ("once a week", 604_800, 0),
        ("2 per month", 15 * 86_400, 0),
        ("never", None, 0),
        ("0/day", None, 0),
    ],
)
def test_only_a_rate_that_was_given_is_not_assumed(typed, every, share):
    (rate,) = (each for each in workload(rate=[f"NAT drop={typed}"]).rates if not each.assumed)
    assert (rate.fault, rate.every_s, rate.share) == ("nat-drop", every, share)


def test_each_kind_has_its_own_rates():
    found = workload(app="mixed", rate=["web:handover=1%", "handover=5%"], background="30%")
    rates = {(each.fault, each.kind): each.every_s or each.share for each in found.rates}
    assert (rates["handover", "web"], rates["handover", "mobile"]) == (0.01, 0.05)
    assert rates["background", "web"] == 0.3
    assert rates["nat-drop", "web"] > rates["nat-drop", "mobile"]


@pytest.mark.parametrize("typed", ["50k", "50000", "50 K", "0.05m"])
def test_operations_a_day(typed):
    assert workload(per_day=typed).per_day == 50_000


def test_an_edge_brings_its_idle_timeout_unless_one_is_given():
    assert workload(proxy=["CloudFront"]).proxy.idle_timeout == 30
    assert workload(proxy=["alb"], idle_timeout="5s").proxy.idle_timeout == 5


CHAT = {"messages": "2/s", "direction": "both"}


@pytest.mark.parametrize(
    ("options", "pick"),
    [
        ({}, "sse"),
        ({"job": "300ms"}, "sync"),
        ({"job": "300ms", "rtt": "800ms"}, "sse"),
        ({"job": "300ms", "steps": "3"}, "sse"),
        ({"proxy": ["buffering"]}, "long-poll"),
        ({"waits": "no"}, "on-return"),
        (CHAT, "websocket"),
        (CHAT | {"direction": "down"}, "sse"),
        (CHAT | {"proxy": ["buffering,no-ws"]}, "long-poll"),
    ],
)
def test_the_usual_pick(options, pick):
    assert usual_pick(workload(**options)).transport == pick

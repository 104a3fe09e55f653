"""Causes rest on evidence, and a safeguard that is named does cure the operation."""

import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import msgspec
import pytest

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.selection import select_runs
from chaoslab.scenario.load import with_stacks
from chaoslab.scenario.schema import SCHEMA, STRATEGY
from chaoslab_reports.analysis.remedies import SWITCHED_ON
from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.timeline import explanation
from lab_runs import chaoslab, fault, one_device
from reports.made_up_histories import History

STORED = Path(__file__).parents[2] / "stored"
STACKS = (("react-native", "chromium"), ("okhttp", "firefox"))
HTTP2 = '[network]\nhttp = "2"\n'
DROP = fault("nat-drop", "5s")


def story(played):
    return timeline_of(played.events, "d0-1")


def kinds(timeline):
    return [cause.kind for cause in timeline.diagnosis.causes]


def named(timeline):
    return [key for remedy in timeline.remedies for key in remedy.keys]


def on_every_stack(scenario, strategy):
    """Runs of a web and a mobile device, at the last point of any sweep."""
    spec = select_runs([scenario], [strategy], engine="sim", seeds=[1], devices=2)[-1]
    for http, (mobile, browser) in product(("1.1", "2"), STACKS):
        chosen = with_stacks(spec.scenario, http=http, mobile=mobile, browser=browser)
        yield replace(spec, scenario=replace(chosen, devices=replace(chosen.devices, kind="mixed")))


def switched_on(spec, keys):
    read = SCHEMA.read(STRATEGY, {key: SWITCHED_ON[key] for key in keys}, "")
    strategies = {**spec.scenario.strategies, spec.strategy_name: spec.strategy.with_keys(**read)}
    return replace(spec, scenario=replace(spec.scenario, strategies=strategies))


@pytest.mark.parametrize(
    ("scenario", "strategy", "cause", "safeguard"),
    [
        ("nat-drop", "as-advised", "dead-unnoticed", "watchdog"),
        ("nat-drop-http2", "watchdog-only", "dead-reused", "fresh_connection"),
        ("remedies-mobile", "socket", "dead-until-watchdog", "ping"),
        ("app-suspend", "no-reconcile", "dead-unnoticed", "reconcile"),
        ("app-kill", "nothing-saved", "nothing-saved", "persist"),
        ("captive-portal", "as-advised", "reader-stopped", "browser_reconnect"),
        ("double-tap", "key-per-request", "second-tap", "key_scope"),
        ("fire-and-forget", "never-ask", "idle", "reconcile"),
        ("key-expiry", "no-look-up", "relaunch", "lookup_after"),
        ("lost-response", "no-key", "retry", "idempotency_key"),
        ("lost-response", "no-key-no-retry", "gave-up", "retries"),
        ("ping-resend", "no-key", "stack-resend", "idempotency_key"),
        ("rolling-deploy", "sync-no-key", "retry", "idempotency_key"),
        ("server-restart", "memory-only", "forgotten", None),
        ("webhook-forged", "unverified", "forged-webhook", None),
        ("webhook-slow-ack", "work-before-ack", "server-repeated", None),
    ],
)
def test_what_is_named_was_off_can_act_and_cures(scenario, strategy, cause, safeguard):
    causes, safeguards = set(), set()
    for spec in on_every_stack(scenario, strategy):
        events, reruns = simulate(spec), {}
        for before in assess(events).operations:
            timeline = timeline_of(events, before.id)
            causes.update(kinds(timeline))
            if not (keys := tuple(named(timeline))):
                continue
            safeguards.update(keys)
            mended = switched_on(spec, keys)
            assert all(getattr(mended.strategy, k) != getattr(spec.strategy, k) for k in keys)
            stack, http = spec.stacks[before.kind], spec.scenario.network.http
            assert not mended.strategy.keys_without_effect(stack, http).keys() & set(keys)
            if keys not in reruns:
                reruns[keys] = {each.id: each for each in assess(simulate(mended)).operations}
            after = reruns[keys][before.id]
            assert (after.outcome, after.harms) == ("shown", ())
            assert before.harms or after.wait_s < before.wait_s
    assert cause in causes
    assert safeguard in safeguards if safeguard else not safeguards


@pytest.mark.parametrize(
    ("rest", "own", "cause", "keys"),
    [
        (
            fault("nat-drop", "220ms"),
            "request_timeout = false",
            "dead-unnoticed",
            "request_timeout",
        ),
        (fault("outage", "5s", "9s"), "follow_retries = 1", "gave-up", "follow_retries"),
        (fault("outage", "5s", "40s"), 'backoff = "fixed"', "quick-retries", "backoff"),
        ("[proxy]\nwebsocket = false", 'transport = "websocket"', "turned-away", "fallback"),
        (
            "[proxy]\nwebsocket = false",
            'transport = "websocket"\nfollow_retries = 1',
            "gave-up",
            "fallback",
        ),
        (
            '[messages]\nevery = "1s"\n' + DROP,
            'transport = "websocket"\nresume = false\nwatchdog = false',
            "dead-unnoticed",
            "watchdog resume",
        ),
    ],
    ids=["no timeout", "few retries", "a storm", "refused", "refused, gave up", "two-way"],
)
def test_a_users_own_policy_is_cured_too(rest, own, cause, keys):
    timeline = story(one_device(rest, own=own))
    assert (kinds(timeline)[0], set(named(timeline))) == (cause, set(keys.split()))
    kept = [line for line in own.splitlines() if line.split()[0] not in keys]
    kept += [f"{key} = {json.dumps(SWITCHED_ON[key])}" for key in keys.split()]
    assert one_device(rest, own="\n".join(kept)).run.operations[0].harms == ()


@pytest.mark.parametrize(
    ("rest", "job", "own"),
    [
        (fault("nat-drop", "300ms"), "400ms", 'transport = "sync"\nretries = false'),
        (
            "[proxy]\nwebsocket = false\n" + fault("nat-drop", "120ms"),
            "20s",
            'transport = "websocket"\nrequest_timeout = false',
        ),
        (
            fault("outage", "5s", "9s"),
            "20s",
            'follow_retries = 0\nbackoff = { first = "2m", cap = "2m", jitter = "none" }',
        ),
        (
            fault("http-error", "0s", "1s", 'retry_after = "2m"\nwhen = "after"'),
            "20s",
            "retries = false",
        ),
        (
            fault("outage", "5s", "30s"),
            "20s",
            "browser_reconnect = true\nwatchdog = false\nfollow_retries = 1",
        ),
    ],
    ids=["no patience left", "refused", "slow backoff", "long Retry-After", "few retries"],
)
def test_a_remedy_that_does_not_cure_is_not_promised(rest, job, own):
    (remedy,) = story(one_device(rest, kind="web", job=job, own=own)).remedies
    kept = [line for line in own.splitlines() if line.split()[0] not in remedy.keys]
    kept += [f"{key} = {json.dumps(SWITCHED_ON[key])}" for key in remedy.keys]
    assert one_device(rest, kind="web", job=job, own="\n".join(kept)).run.operations[0].harms
    assert not remedy.certain


def test_a_stream_that_is_stuck_on_a_dead_connection_is_drawn_as_trouble():
    entries = story(one_device(DROP, base="as-advised")).entries
    tries = [(e.event.route, e.bad) for e in entries if isinstance(e.event, h.Attempted)]
    assert tries == [("submit", False), ("events", True)]


def test_a_watchdog_that_would_be_too_late_is_not_named():
    start, *events = one_device(DROP, base="as-advised").events
    assert named(timeline_of([start, *events], "d0-1")) == ["watchdog"]
    impatient = msgspec.structs.replace(start, patience=5)
    assert named(timeline_of([impatient, *events], "d0-1")) == []


def test_a_short_backoff_leaves_time_to_retry():
    outage = fault("outage", "5s", "30s")
    for own, certain in (("", False), ('backoff = { cap = "2s" }', True)):
        start, *events = one_device(outage, own=f"follow_retries = 1\n{own}").events
        impatient = msgspec.structs.replace(start, patience=8)
        assert [each.certain for each in timeline_of([impatient, *events], "d0-1").remedies] == [
            certain
        ]
    start, *events = one_device(outage, own=own).events
    assert assess([msgspec.structs.replace(start, patience=8), *events]).metrics["shown"] == 1


def test_a_second_fault_makes_it_uncertain():
    for rest, certain in ((DROP, True), (DROP + fault("outage", "40s", "5s"), False)):
        [remedy] = story(one_device(rest, base="as-advised")).remedies
        assert remedy.certain is certain


def test_a_second_tap_does_not_hide_that_the_reader_gave_up():
    played = one_device(
        fault("outage", "2s", "8s"),
        kind="web",
        base="as-advised",
        devices='tap_again_after = "15s"',
    )
    assert (len(played.of(h.Accepted)), kinds(story(played))) == (2, ["reader-stopped"])


def test_a_targets_duplicate_is_explained_but_no_cure_is_promised():
    submits = [h.Attempted(at + 1, "d0-1", "submit", at, "502", False) for at in (0, 2)]
    off = {"mobile": {"idempotency_key": False, "key_scope": True, "persist": True}}
    history = History(on_target=True, safeguards=off).operations().add(*submits)
    timeline = timeline_of(history.add(h.JobCreated(2.5, "d0-1", "j9")).events(), "d0-1")
    [remedy] = timeline.remedies
    assert (kinds(timeline), remedy.keys, remedy.certain) == (
        ["retry"],
        ("idempotency_key",),
        False,
    )


def test_the_parts_of_the_wait_add_up_and_loss_gets_its_share():
    lossy = fault("network", "19s", "8s", 'loss = "90%"')
    timeline = story(played := one_device(lossy))
    delays = timeline.diagnosis.delays
    assert sum(each.seconds for each in delays) == pytest.approx(timeline.operation.shown_at)
    assert (kinds(timeline), named(timeline)) == (["lost-packets"], [])
    assert timeline.diagnosis.causes[0].seconds == pytest.approx(played["notice_p50_s"], abs=0.3)


def test_a_calm_run_records_no_trouble_and_has_no_cause():
    played = one_device()
    assert not any(a.dead or a.stalls or a.resent_at for a in played.of(h.Attempted))
    assert kinds(story(played)) == []


def test_a_fault_that_only_happened_nearby_gets_no_blame():
    history = History(safeguards={"mobile": {"watchdog": False}}).operations(shown=None)
    history.fault("nat-drop", 5, device=0)
    history.add(h.Attempted(300, "d0-1", "events", 1, "still waiting", True))
    timeline = timeline_of(history.events(), "d0-1")
    assert (kinds(timeline), named(timeline)) == (["under-way"], [])


def test_the_stacks_own_timeout_is_not_taken_for_the_watchdog():
    for stack, kind in (("okhttp", "dead-until-stack"), ("react-native", "dead-until-watchdog")):
        played = one_device(fault("nat-drop", "19s"), devices=f'mobile = "{stack}"')
        assert kinds(story(played)) == [kind]


def test_a_nat_that_forgets_an_idle_connection_is_no_faults_doing():
    played = one_device('[network]\nnat_idle = "1s"', base="as-advised")
    [cause] = story(played).diagnosis.causes
    assert (cause.kind, cause.fault) == ("dead-unnoticed", "")


def test_an_outage_that_cuts_a_submit_is_not_blamed_on_the_device():
    played = one_device(fault("outage", "5s", "5s"), base="sync")
    assert played.of(h.SubmitAbandoned)
    told = explanation(played.run, story(played))
    assert "has a submit broken off" in told
    assert "leave" not in told


@pytest.mark.parametrize(
    "sample", sorted(p.name for kind in ("runs", "proxy") for p in STORED.glob(f"{kind}-*"))
)
def test_a_history_without_the_evidence_says_so(sample, tmp_path):
    shutil.copytree(STORED / sample, tmp_path / "out")
    told = chaoslab("explain", "out", "--trace", "trace.json", cwd=tmp_path)
    assert "no safeguard is named" in " ".join(told.stdout.split())
    assert "have helped" not in told.stdout


def test_the_command_picks_the_slowest_and_writes_its_files(tmp_path):
    def explain(*words):
        return chaoslab("explain", "out", *words, cwd=tmp_path)

    words = ("packet-loss", "--strategy", "default", "--devices", 5, "--no-report")
    chaoslab("run", *words, "--out", "out", cwd=tmp_path)
    [spec] = select_runs(words[:1], ["default"], engine="sim", seeds=[1], devices=5)
    slowest = max(assess(simulate(spec)).operations, key=lambda each: each.wait_s)
    told = explain("--slowest", "--chart", "new/a.svg", "--trace", "a.json").stdout
    assert f"Operation {slowest.id} " in told
    assert "Longest delay: lost packets." in told
    picture = (tmp_path / "new/a.svg").read_text()
    assert all(f">{lane}<" in picture for lane in ("Person", "App", "Network", "Server"))
    assert json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    for bad in (
        "--chart a.gif",
        "d0-1 --slowest",
        "--trace out/runs.json",
        "--trace a.json/b.json",
    ):
        assert explain(*bad.split()).returncode == 2

"""Each flaw of the Express API fails its own probe, and no other."""

import pytest

from express_api import express_api, needs_express
from lab.features.check.checking import SHORT, check, edited, side_by_side, unknown

pytestmark = [pytest.mark.programs, pytest.mark.wall_clock]

OTHER_KEYS = unknown("key-concurrent", "key-mismatch", "key-after-finish", "key-abandoned")
NEVER_SEEN_RUNNING = unknown("events-live", "events-shared") | {
    "events-drop": "warn",
    "status-cache": "warn",
}
EVERY_REPEAT = {"key-concurrent": "fail", "key-after-finish": "fail", "key-abandoned": "unknown"}
NO_END = unknown("work-once", "key-concurrent", "key-after-finish", "key-abandoned", "events-drop")

# By flaw: the probe that fails, words of its evidence, and what follows for other probes.
FLAWS = {
    "slow-submit": ("submit-accepted", "only once its job has ended", NEVER_SEEN_RUNNING),
    "ignores-keys": ("key-replay", "made a second job", OTHER_KEYS),
    "runs-again": ("key-replay", "ran 2 times", EVERY_REPEAT),
    "key-race": ("key-concurrent", "20 submits at once", {}),
    "ignores-body": ("key-mismatch", "the first one's job", {}),
    "forgets-keys": ("key-after-finish", "made a second job", {}),
    "status-reverts": ("status-terminal", "left its end state", {}),
    "status-stuck": ("status-terminal", "did not change", NO_END),
    "compression": ("events-live", "Compression holds", {}),
    "buffering": ("events-live", ": buffering holds", {}),
    "no-replay": ("events-resume", "never came: id", {}),
    "replays-all": ("events-resume", "repeated: id 1", {}),
    "silent-when-late": ("events-late", "still open, with no events", {}),
    "streams-unknown-jobs": ("events-unknown-job", "is not refused", {}),
}
# The limit on silence is 1.5 s here, in place of 30 s.
QUIET = {"job_seconds": 3.5, "silence_s": 1.5, "executions": False}
CASES = {flaw: {"flaws": [flaw]} for flaw in FLAWS} | {
    "sound": {},
    "failing jobs": {"report": "impossible"},
    "tutorial": {"flaws": ["tutorial"]},
    "quiet tutorial": QUIET | {"flaws": ["tutorial", "quiet-jobs"]},
    "heartbeat": QUIET | {"flaws": ["quiet-jobs"], "heartbeat_seconds": 0.2},
    "no heartbeat": QUIET | {"flaws": ["quiet-jobs", "no-heartbeat"]},
    "compressed": QUIET | {"flaws": ["quiet-jobs", "compression"], "heartbeat_seconds": 0.2},
    "buffered": QUIET | {"flaws": ["buffering"], "heartbeat_seconds": 0.2},
}


def check_express(silence_s=30.0, report="sales", **settings):
    with express_api(**settings) as api:
        edits = {"[submit]": 'answer_timeout = "6s"\n[submit]', "sales": report}
        return check(edited(api.target, edits), silence_s)


@pytest.fixture(scope="module")
def checked():
    needs_express()
    with side_by_side(check_express, CASES, at_once=11) as result:
        yield result


@pytest.mark.parametrize("name", ["sound", "failing jobs"])
def test_the_example_passes(checked, name):
    assert checked(name).unusual == SHORT, checked(name)
    assert "ran once" in checked(name)["key-concurrent"].summary


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_fails_its_own_probe(checked, flaw):
    result, (probe, words, untriable) = checked(flaw), FLAWS[flaw]
    assert result.unusual == SHORT | untriable | {probe: "fail"}, result
    assert words in result[probe].evidence
    assert " -> " in result[probe].evidence
    assert result[probe].fix
    assert result.status == 1


def test_a_heartbeat_passes_and_its_absence_fails(checked):
    assert checked("heartbeat").unusual == {}
    assert checked("no heartbeat").unusual == {"events-heartbeat": "fail"}


def test_heartbeats_that_are_held_back_are_not_a_second_failure(checked):
    assert checked("compressed").unusual == {"events-live": "fail"}
    assert checked("buffered").unusual == {"events-live": "fail", "events-heartbeat": "unknown"}


def test_compression_middleware_held_the_events_back(checked):
    finding = checked("compression")["events-live"]
    assert finding.verdict == "fail"
    assert "Compression" in finding.summary
    assert "no-transform" in finding.fix
    assert "ompression" not in checked("buffering")["events-live"].summary


def test_the_job_ended_before_the_client_had_subscribed(checked):
    assert checked("silent-when-late")["events-late"].verdict == "fail"
    assert checked("sound")["events-late"].verdict == "pass"


def test_two_requests_with_one_key_arrived_together_and_both_ran(checked):
    assert checked("key-race")["key-concurrent"].verdict == "fail"
    assert checked("sound")["key-concurrent"].verdict == "pass"


def test_a_tutorial_style_server_has_each_weakness_named(checked):
    busy, quiet = checked("tutorial"), checked("quiet tutorial")
    assert busy.unusual == SHORT | {"events-resume": "fail", "events-late": "fail"}, busy
    assert "no ID to resume from" in busy["events-resume"].evidence
    assert '"snapshot", which the app ignores' in busy["events-late"].summary
    assert quiet["events-heartbeat"].verdict == "fail"

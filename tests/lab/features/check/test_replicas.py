"""With several replicas, whatever one process keeps to itself is caught, and named."""

import pytest

from lab.features.check.checking import SHORT, check_varied
from lab.features.check.test_transports import EVENTS, TRANSPORTS

MEMORY = "in one process's memory"


def failures(result):
    return {p.id: p.result.summary for p in result.probes if p.result.verdict == "fail"}


@pytest.mark.parametrize("replicas", [2, 3])
def test_replicas_that_share_everything_pass(replicas):
    result = check_varied(replicas=replicas, counted=True)
    assert result.unusual == SHORT, result
    by_key = {}
    for _, handler in result.server.requests:
        if handler.command == "POST":
            by_key.setdefault(handler.headers["idempotency-key"], []).append(handler.replica)
    repeated = [asked for asked in by_key.values() if len(asked) > 1]
    assert len(repeated) == 3
    assert all(len(set(asked)) > 1 for asked in repeated)


@pytest.mark.parametrize("replicas", [2, 3])
@pytest.mark.parametrize("latency_s", [0.002, 0.11])
def test_keys_in_memory(replicas, latency_s):
    found = failures(check_varied(replicas=replicas, latency_s=latency_s, in_memory=("keys",)))
    assert list(found) == ["key-replay"]
    assert f"keys are kept {MEMORY}" in found["key-replay"]


def test_keys_that_no_replica_keeps_are_not_put_down_to_replicas():
    result = check_varied(replicas=2, intercept=lambda h: h.headers.pop("idempotency-key", 0) and 0)
    assert failures(result) == {"key-replay": "The same key and body made a second job."}


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(
    ("kept", "probes"), [("subscribers", ["shared"]), ("events", ["resume", "late"])]
)
def test_subscribers_or_their_events_in_memory(transport, kept, probes):
    prefix, table = TRANSPORTS[transport]
    result = check_varied({EVENTS: table}, replicas=3, in_memory=(kept,), stays_open=True)
    found = failures(result)
    assert f"{prefix}-{probes[-1]}" in found, result
    assert found.keys() <= {f"{prefix}-{name}" for name in probes}, result
    assert all(MEMORY in summary and "replica 2" in summary for summary in found.values())


def test_subscribers_who_share_on_every_replica_are_not_put_down_to_replicas():
    result = check_varied(replicas=2, shares_out=True, steps=20)
    assert "share the events out" in failures(result)["events-shared"], result


def test_jobs_in_memory():
    found = failures(check_varied(replicas=2, in_memory=("jobs",)))
    assert {"status-steady", "events-shared"} <= found.keys()
    assert all(MEMORY in summary for summary in found.values()), found

"""Each stream probe finds the same flaw, and only that, over every transport."""

import json

import pytest
from wsproto import events as frames

from lab.features.check.checking import check_varied

EVENTS = '[events]\npath = "/v2/feeds/{job_id}"\nstate = "stage"'
POLL = '[long_poll]\npath = "/v2/polls/{job_id}?from={cursor}"\n'
SOCKET = '[websocket]\npath = "/v2/sockets/{job_id}?from={cursor}"\ncursor = "n"'
# By name: the prefix of its probes, and its table.
TRANSPORTS = {
    "SSE": ("events", EVENTS),
    "a cursor in each item": ("long-poll", POLL + 'items = "items"\ncursor = "n"'),
    "a cursor beside the list": ("long-poll", POLL + 'items = "items"\ncursor = "next"'),
    "WebSocket": ("websocket", SOCKET),
}


def made_up(handler):
    return handler.command == "GET" and not handler.task and "tasks" not in handler.path


async def holds_made_up(handler):
    if made_up(handler):
        await handler.left.wait()
    return made_up(handler)


def gone_at_end(handler):
    resumes = "from" in handler.path or "last-event-id" in handler.headers
    late = handler.task and handler.task.ended and "tasks" not in handler.path
    return late and not resumes and handler.answer(404)


FLAWS = {
    "none": ({}, {}),
    "the time of sending in each event": ({"data": lambda e: json.dumps(e | {"t": id(e)})}, {}),
    "a gap": ({"skips": lambda task: int(task.ended)}, {"resume": "fail"}),
    "a repeat": ({"skips": lambda task: -int(task.ended)}, {"resume": "fail"}),
    "nothing for a latecomer": ({"intercept": gone_at_end}, {"late": "fail"}),
    "leaving cancels the job": ({"on_deserted": lambda task: task.stop()}, {"drop": "fail"}),
    "silence": ({"seconds": 105, "steps": 2, "holds_s": 60}, {"heartbeat": "fail"}),
    "a made-up job is waited for": ({"intercept": holds_made_up}, {"unknown-job": "fail"}),
    "only the newest is told": ({"newest_only": True}, {"shared": "fail"}),
}


def flaws(result):
    found = {probe.id: probe.result.verdict for probe in result.probes if probe.described}
    return {name: verdict for name, verdict in found.items() if verdict in ("fail", "unknown")}


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_fails_its_own_probe(flaw, transport):
    (prefix, table), (habits, verdicts) = TRANSPORTS[transport], FLAWS[flaw]
    result = check_varied({EVENTS: table}, **habits)
    assert flaws(result) == {f"{prefix}-{name}": each for name, each in verdicts.items()}, result
    if not verdicts:
        assert result[f"{prefix}-resume"].verdict == result[f"{prefix}-drop"].verdict == "pass"


@pytest.mark.parametrize("transport", ["SSE", "WebSocket"])
@pytest.mark.parametrize("ids", [True, False])
def test_events_that_are_shared_out_fail_though_everyone_is_told_the_end(transport, ids):
    prefix, table = TRANSPORTS[transport]
    if not ids:
        table = table.replace('?from={cursor}"\ncursor = "n"', '"')
    habits = {"event_id": str if ids else lambda number: None, "steps": 20, "seconds": 8}
    result = check_varied({EVENTS: table}, shares_out=True, **habits)
    assert result[f"{prefix}-shared"].verdict == "fail", result
    assert "share the events out" in result[f"{prefix}-shared"].summary


def test_all_three_run_side_by_side_and_are_accepted_by_name():
    tables = "\n".join([EVENTS, TRANSPORTS["a cursor in each item"][1], SOCKET])
    accept = '\n[check]\naccept = ["websocket-unknown-job", "long-poll-late"]'

    async def only_sockets(handler):
        return "sockets" in handler.path and await holds_made_up(handler)

    result = check_varied({EVENTS: tables + accept}, seconds=20, intercept=only_sockets)
    assert flaws(result) == {"websocket-unknown-job": "fail"}, result
    assert (result.status, result.jobs, result.took < 45) == (0, 7, True)
    assert result.check.accepted_but_passing == ["long-poll-late"]
    assert "passing now: long-poll-late" in result.check.overall.notes[-1]


def test_a_long_poll_that_gives_only_the_state_has_nothing_to_resume():
    table = '[long_poll]\npath = "/v2/polls/{job_id}"\nstate = "last.stage"'
    result = check_varied({EVENTS: table}, replays="never")
    assert (flaws(result), result["long-poll-resume"].applies) == ({}, False), result


@pytest.mark.parametrize(
    ("frame", "verdict"),
    [
        (frames.CloseConnection(4404), "pass"),
        (frames.Message('{"error": "no such job"}'), "pass"),
        (frames.CloseConnection(1000), "warn"),
    ],
)
def test_a_websocket_may_refuse_a_made_up_job_once_it_is_open(frame, verdict):
    def refuse(handler):
        if made_up(handler):
            handler.accept_socket()
            handler.frame(frame)
        return made_up(handler)

    result = check_varied({EVENTS: SOCKET}, intercept=refuse)
    assert result["websocket-unknown-job"].verdict == verdict, result


@pytest.mark.parametrize("transport", ["a cursor in each item", "WebSocket"])
def test_a_wrong_path_passes_nothing(transport):
    prefix, table = TRANSPORTS[transport]
    result = check_varied({EVENTS: table.replace("/v2/", "/v3/")})
    assert {p.result.verdict for p in result.probes if p.id.startswith(prefix)} == {"unknown"}
    assert "answered 404" in result[f"{prefix}-live"].summary


def test_a_slow_replay_of_an_ended_job_is_not_live_delivery():
    result = check_varied(seconds=0, closes_after=2)
    assert result["events-live"].verdict == "unknown", result

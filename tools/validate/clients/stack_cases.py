"""The cases that hold each stack's profile against the real stack, with the usual timers.

Most have one 25 s job, with news every 2.5 s, whose connections are dropped 9 s after the tap. That
is a second or more from any news or ping. The strategy is `watchdog-only` unless another is named.

No scenario can state the following, so there is no case for them:

- OkHttp's `evictAll()` after a cancel. It is a race, and always lost if another job holds the
  connection. `fresh_connection` is a new pool.
- OkHttp's `callTimeout`. It is no key of a strategy. It cancels the call as `request_timeout` does.
- A held `POST` and then an unrelated `GET`. An app makes requests only for its jobs, so the case
  has a second `POST` in its place.

A page's own connection is reset before its case begins. For WebSocket and long polling, those
stand in for the client's `EventSource`, and a held `POST` is one bare `fetch`. `Connection: close`
is no key of the model, so it is held against `fresh_connection`, which it matches only where the
drop comes after a response's head.
"""

from collections.abc import Iterable
from typing import Any

from chaoslab_clients.stacks import STACKS, HttpVersion
from tools.validate.clients.case import BOTH, HTTP1, HTTP2, TAP_AT_S, Case, cases, fault
from tools.validate.clients.tally import Limit

JOB_S = 25
DROPPED_AFTER_S = 9

_CHROMIUM, _FIREFOX, _NATIVE, _OKHTTP = ["chromium"], ["firefox"], ["react-native"], ["okhttp"]
_DROP_AT_S = TAP_AT_S + DROPPED_AFTER_S
_DROP = fault("nat-drop", _DROP_AT_S)
_TCP_GIVES_UP_S = 1060  # long enough to see that, and what follows
_LONG_POLL, _WEBSOCKET = 'transport = "long-poll"', 'transport = "websocket"'
_HELD_POST = 'transport = "sync"\nidempotency_key = false\nretries = 0\nrequest_timeout = "1h"'

_UNSEEN_TIMEOUT = Limit(
    "The JavaScript client cannot tell OkHttp's own read timeout from a stream that broke, so it "
    "asks for the status first. The model's native app can, and subscribes again at once.",
    outcomes=("shown",),
    requests={"submit": 1, "status": 1, "stream": 2},
)


def _dropped(
    name: str,
    stacks: Iterable[str],
    http: Iterable[HttpVersion],
    faults: str = _DROP,
    duration: float = 90,
    **more: Any,
) -> list[Case]:
    job = f'duration = "{JOB_S}s"\nprogress_events = 9'
    return cases(name, stacks, http, faults, duration=duration, job=job, **more)


def _on_every_stack(name: str, faults: str = _DROP, **more: Any) -> list[Case]:
    return [
        *_dropped(name, _CHROMIUM + _FIREFOX + _NATIVE, BOTH, faults, **more),
        *_dropped(name, _OKHTTP, BOTH, faults, limit=_UNSEEN_TIMEOUT, **more),
    ]


def _on_react_native(name: str, make: Any = _dropped, **more: Any) -> list[Case]:
    """On HTTP/2 it stays on the dead connection until TCP gives up."""
    return [
        *make(name, _NATIVE, HTTP1, **more),
        *make(name, _NATIVE, HTTP2, duration=_TCP_GIVES_UP_S, **more),
    ]


def _crowd(
    name: str,
    stacks: Iterable[str],
    http: Iterable[HttpVersion],
    duration: float = 180,
    drop_at: float = 15,
    **more: Any,
) -> list[Case]:
    """The shape of the scenario `nat-drop`."""
    # Some news always races the drop. With this much, to lose that race costs under the slack.
    job, crowd = 'duration = "20s..30s"\nprogress_events = 20', 'count = 20\nstart = "0s..10s"'
    faults = fault("nat-drop", drop_at)
    return cases(name, stacks, http, faults, duration=duration, job=job, crowd=crowd, **more)


def _before_post(
    name: str,
    stacks: Iterable[str],
    http: Iterable[HttpVersion],
    idle: float,
    duration: float = 60,
    dropped_before: float = 0.8,
    **more: Any,
) -> list[Case]:
    """A first job of 1 s leaves an idle connection, which is dropped before the next tap."""
    return cases(
        name,
        stacks,
        http,
        fault("nat-drop", TAP_AT_S + 1 + idle - dropped_before),
        duration=duration,
        job='duration = "1s"\nprogress_events = 0',
        devices=f'operations = 2\nthink = "{idle:g}s"',
        strategy=_LONG_POLL,  # whether a stream's connection is kept is a race
        **more,
    )


def _two_jobs(after: float) -> str:
    return f'operations = 2\noverlap = true\nthink = "{after:g}s"'


_CROWDS = [
    *_crowd("20 devices", _CHROMIUM, BOTH),
    *_on_react_native("20 devices", _crowd),
    # At 15 s, one device's ping would race the drop.
    *_crowd("20 devices, `ping` 10 s", _NATIVE, HTTP2, drop_at=16.5, strategy='ping = "10s"'),
]

_BACK = _DROP + fault("offline", _DROP_AT_S + 2, _DROP_AT_S + 4)
_DEAD_CONNECTIONS = [
    *_dropped("Stream", _CHROMIUM + _FIREFOX, BOTH),
    *_on_react_native("Stream"),
    *_dropped("Stream", _OKHTTP, BOTH, limit=_UNSEEN_TIMEOUT),
    *_dropped("Long poll", _CHROMIUM, BOTH, strategy=_LONG_POLL),
    *_on_react_native("Long poll", strategy=_LONG_POLL),
    *_dropped("WebSocket", _CHROMIUM + _NATIVE, BOTH, strategy=_WEBSOCKET),
    *_dropped("WebSocket, after coming back", _NATIVE, BOTH, _BACK, strategy=_WEBSOCKET),
    *_dropped("A bare `EventSource`", _CHROMIUM, BOTH, duration=530, base="as-advised"),
    *_before_post("Before a `POST`, idle for 12 s", _CHROMIUM, BOTH, idle=12, duration=32),
    *_before_post("Before a `POST`, idle for 2 s", _CHROMIUM, BOTH, idle=2),
    *_on_react_native("Before a `POST`, idle for 2 s", _before_post, idle=2),
    *_before_post(
        "Before a `POST`, dead for 5 minutes", STACKS, BOTH, 310, duration=360, dropped_before=308
    ),
    *_dropped(
        "A 5 s watchdog, which comes before the read timeout",
        _OKHTTP,
        HTTP2,
        strategy='watchdog = "5s"\nrequest_timeout = "5s"',
    ),
    *cases(
        "Stream, dropped 79 s into a job of 100 s",
        _FIREFOX,
        HTTP1,
        fault("nat-drop", TAP_AT_S + 79),
        duration=130,
        job='duration = "100s"\nprogress_events = 39',
    ),
    *_dropped(
        "A held `POST` with no key, then another",
        _CHROMIUM + _FIREFOX,
        BOTH,
        duration=120,
        devices=_two_jobs(15),
        strategy=_HELD_POST,
    ),
]

_REMEDIES = [
    *_dropped("`ping` 10 s", _NATIVE, BOTH, strategy='ping = "10s"'),
    *_dropped("`ping` 30 s", _NATIVE, BOTH, strategy='ping = "30s"'),
    *_dropped("`ping` 10 s, WebSocket", _NATIVE, HTTP1, strategy=f'ping = "10s"\n{_WEBSOCKET}'),
    *_dropped(
        "`ping` 10 s, a held `POST` with no key",
        _NATIVE,
        HTTP2,
        strategy=f'ping = "10s"\n{_HELD_POST}',
    ),
    *_dropped(
        "`ping` 10 s, two held `POST`s with no key",
        _NATIVE,
        HTTP2,
        devices=_two_jobs(5),
        strategy=f'ping = "10s"\n{_HELD_POST}',
    ),
    *_on_every_stack("`default`", base="default"),
    *_dropped("`default`, long poll", _NATIVE + _FIREFOX, HTTP2, base="long-poll"),
    *_dropped("`default`, WebSocket", _FIREFOX + _OKHTTP, HTTP2, base="websocket"),
    *_dropped("`default`, after coming back", STACKS, HTTP2, _BACK, base="default"),
    *_dropped("`default`, two jobs", _NATIVE, HTTP2, base="default", devices=_two_jobs(5)),
    *_dropped(
        "`default`, by `Connection: close`", _NATIVE, HTTP2, base="default", native_lines=False
    ),
    *_before_post("`default`, before a `POST`", STACKS, HTTP2, idle=2, base="default"),
]

_RULES = [
    *_on_every_stack("A NAT's reset", fault("nat-drop", _DROP_AT_S, keys='reply = "reset"')),
    *cases(
        "A reset before the head, no key",
        STACKS,
        BOTH,
        fault("lost-response", 3, keys="answers = 1"),
        duration=12,
        job='duration = "1s"\nprogress_events = 0',
        devices='operations = 2\nthink = "2s"',
        strategy=f"{_LONG_POLL}\nidempotency_key = false",
        slack_s=0.5,
    ),
    *cases(
        "`deploy`: a stream goes on, and the next job has a new connection",
        STACKS,
        HTTP2,
        fault("deploy", 3),
        duration=16,
        job='duration = "8s"',
        devices=_two_jobs(4),
        counts_connections=True,
    ),
    *cases(
        "`deploy`: a stream outlasts the drain",
        STACKS,
        BOTH,
        fault("deploy", 3, keys='drain = "3s"'),
        duration=16,
        job='duration = "8s"',
    ),
    *cases(
        "Seven jobs at once",
        STACKS,
        BOTH,
        duration=14,
        patience=5,
        job='duration = "20s"',
        devices='operations = 7\noverlap = true\nthink = "1.2s"',
    ),
]

STACK_CASES = [*_CROWDS, *_DEAD_CONNECTIONS, *_REMEDIES, *_RULES]

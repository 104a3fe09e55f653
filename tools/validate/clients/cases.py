"""The cases. Each is a scenario of one device, which the model and a real runtime both play.

The tap is at 1 s, and retries wait 1, 2, 4 and 8 s. Faults begin and end about a second or more
from any request, so that counts do not hang on a few milliseconds.
"""

from dataclasses import dataclass
from typing import Literal

from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from tools.validate.clients.tally import Limit

Runtime = Literal["EventSource", "WebSocket", "react-native-sse"]

DURATION_S = 17
HEARTBEAT_S = 1
WATCHDOG_S = 3

_WEB: tuple[Runtime, ...] = ("EventSource",)
_MOBILE: tuple[Runtime, ...] = ("react-native-sse",)
_SSE = _WEB + _MOBILE
_ALL: tuple[Runtime, ...] = ("EventSource", "WebSocket", "react-native-sse")


@dataclass(frozen=True)
class Case:
    name: str
    runtime: Runtime
    spec: RunSpec
    source_reconnects: bool  # the real client leaves that to its EventSource
    short: bool
    limit: Limit | None


def _fault(kind: str, at: float, until: float | None = None) -> str:
    lasts = f'for = "{until - at:g}s"\n' if until else ""
    return f'[[faults]]\nkind = "{kind}"\nat = "{at:g}s"\n{lasts}'


def _cases(
    name: str,
    runtimes: tuple[Runtime, ...],
    rest: str = "",
    *,
    job: float = 8,
    devices: str = "",
    server: str = "",
    strategy: str = "",
    watchdog: float | None = WATCHDOG_S,
    source_reconnects: bool = False,
    short: tuple[Runtime, ...] = (),
    limit: Limit | None = None,
) -> list[Case]:
    def spec(runtime: Runtime) -> RunSpec:
        text = f"""
            duration = "{DURATION_S}s"
            patience = "5s"
            [devices]
            count = 1
            kind = "{"mobile" if runtime in _MOBILE else "web"}"
            start = "1s"
            {devices}
            [job]
            duration = "{job:g}s"
            progress_events = 3
            [server]
            heartbeat = "{HEARTBEAT_S}s"
            {server}
            [strategies.tried]
            transport = "{"websocket" if runtime == "WebSocket" else "sse"}"
            backoff = "exponential"
            watchdog = {f'"{watchdog:g}s"' if watchdog else "false"}
            browser_reconnect = {str(source_reconnects).lower()}
            status_fallback = {str(not source_reconnects).lower()}
            {strategy}
            {rest}
        """
        return RunSpec(parse(text, "clients"), "tried")

    return [
        Case(name, runtime, spec(runtime), source_reconnects, runtime in short, limit)
        for runtime in runtimes
    ]


def _as_advised(
    name: str,
    runtimes: tuple[Runtime, ...],
    faults: str,
    *,
    job: float = 8,
    short: tuple[Runtime, ...] = (),
    limit: Limit | None = None,
) -> list[Case]:
    return _cases(
        f"`as-advised`: {name}",
        runtimes,
        faults,
        job=job,
        watchdog=None,
        source_reconnects=True,
        short=short,
        limit=limit,
    )


_NO_KEY = "idempotency_key = false"
_LOST = _fault("lost-response", 0, 7)
_KILLED_UNANSWERED = _fault("lost-response", 0, 5) + _fault("kill", 3.6, 7)
_OUTAGE = _fault("outage", 3, 8.5)
_SEVEN = 'operations = 7\noverlap = true\nthink = "1.2s"'

_LIBRARY_GIVES_UP = Limit(
    "Left to itself, `react-native-sse` never reconnects after a network error. The model's mobile "
    "`as-advised` and `naive` apps reconnect by their own code, so they do better than an app that "
    "relies on the library.",
    outcomes=("missed",),
    requests={"submit": 1, "stream": 1},
)
_SECOND_TAP = Limit(
    "The JavaScript client ignores a second tap on an operation in progress. The model sends the "
    "submit again with the same key, which costs one request.",
    outcomes=("shown",),
    requests={"submit": 1, "stream": 1},
)

CASES = [
    *_cases("No fault", _ALL),
    *_cases("`lost-response`", _SSE, _LOST, job=3, short=_MOBILE),
    *_cases("`lost-response`, no key", _SSE, _LOST, job=3, strategy=_NO_KEY),
    *_cases(
        "A `POST` is reset on a reused connection, no key",
        _WEB,
        _fault("outage", 0, 3.4) + _fault("lost-response", 3.4, 7),
        job=3,
        strategy=_NO_KEY,
        short=_WEB,
    ),
    *_cases("`nat-drop`", _ALL, _fault("nat-drop", 3.8), short=("WebSocket", "react-native-sse")),
    *_cases("`outage`", _ALL, _OUTAGE, short=_WEB),
    *_cases("`handover`", _ALL, _fault("handover", 3.8)),
    *_cases("`offline`, then back", _SSE, _fault("offline", 3, 5), watchdog=6),
    *_cases("A buffering proxy", _SSE, '[proxy]\nbuffering = "always"', job=10),
    *_cases("`kill` while the job runs", _ALL, _fault("kill", 3, 6), short=_WEB),
    *_cases("`kill` until the job has ended", _SSE, _fault("kill", 3, 8), job=4),
    *_cases("`kill` before any answer", _SSE, _KILLED_UNANSWERED, job=9),
    *_cases(
        "`kill` until the key has expired",
        _SSE,
        _KILLED_UNANSWERED,
        job=3,
        server='key_lifetime = "4s"',
        strategy='lookup_after = "4s"',
        short=_MOBILE,
    ),
    *_cases("Seven jobs at once", _ALL, job=20, devices=_SEVEN, short=_WEB),
    *_cases(
        "`nat-drop` with an idle connection",
        _WEB,
        _fault("nat-drop", 7.5),
        job=5,
        devices='operations = 2\noverlap = true\nthink = "3.6s"',
    ),
    *_cases("A second tap", _SSE, devices='tap_again_after = "2s"', limit=_SECOND_TAP),
    *_as_advised("`nat-drop`", _SSE, _fault("nat-drop", 3.8)),
    *_as_advised("`outage`", _WEB, _OUTAGE, short=_WEB),
    *_as_advised("`outage`", _MOBILE, _OUTAGE, limit=_LIBRARY_GIVES_UP),
    *_as_advised("`handover`", _WEB, _fault("handover", 3), job=3),
    *_as_advised("`handover`", _MOBILE, _fault("handover", 3), job=3, limit=_LIBRARY_GIVES_UP),
]

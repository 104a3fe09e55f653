"""The names of the probes, which a target file may accept."""

from chaoslab_clients.api import Route

# The probes of `check`, in the order of its output, each with the promise that it tests. [check]
# may accept any of them.
PROBES = {
    "submit-accepted": "A submit is answered without waiting for the job's end",
    "submit-errors": "A retry after a 5xx neither replays the error nor runs the work again",
    "work-once": "A job that was submitted once runs once. It needs `[executions]`",
    "key-replay": "The same key and body give the same job",
    "key-concurrent": "Twenty simultaneous submits with one key make one job",
    "key-mismatch": "A used key with another body is refused",
    "key-after-finish": "A key still gives its job after that job has ended",
    "key-abandoned": "Hanging up in a submit or an upload, and retrying, gives one unharmed job",
    "status-terminal": "A job reaches an end state and stays in it",
    "status-steady": "A job's status is always found and readable",
    "status-cache": "No cache may keep a running job's status for over 2 s",
    "events-live": "Neither buffering nor compression holds events back",
    "events-resume": "Resuming a stream leaves no gap and no repeat",
    "events-shared": "Two subscribers to one job each get every event, and the end",
    "events-late": "A subscriber who comes after the end is told the end",
    "events-drop": "A job survives the loss of its only subscriber",
    "events-steady": "A new job's stream opens, and agrees with the status",
    "events-heartbeat": "A running job's stream is never silent for 30 s",
    "events-unknown-job": "A stream for a made-up job is refused promptly",
    "cors": "If the API uses CORS, a page can send and read all that it needs. Name your page as "
    "`Origin` in `[headers]`",
}
# All that an API which ignores idempotency keys has to accept.
KEY_PROBES = ("key-replay", "key-concurrent", "key-mismatch", "key-after-finish")
STATUS_PROBES = tuple(name for name in PROBES if name.startswith("status-"))
EVENT_PROBES = tuple(name for name in PROBES if name.startswith("events-"))
# Each of those is run on every route that can be subscribed to, under that route's prefix.
STREAM_PREFIXES: dict[Route, str] = {"events": "events", "poll": "long-poll", "socket": "websocket"}
STREAM_PROBES = {
    route: tuple(name.replace("events", prefix) for name in EVENT_PROBES)
    for route, prefix in STREAM_PREFIXES.items()
}
PROBE_IDS = (
    *(name for name in PROBES if name not in (*EVENT_PROBES, "cors")),
    *(name for names in STREAM_PROBES.values() for name in names),
    "cors",
)

"""The names of the probes, in the order of the output. A target file may accept any of them."""

# All that an API without idempotency keys has to accept.
KEY_PROBES = ("key-replay", "key-concurrent", "key-mismatch", "key-after-finish")
EVENT_PROBES = (
    "events-live",
    "events-resume",
    "events-late",
    "events-drop",
    "events-steady",
    "events-heartbeat",
    "events-unknown-job",
)
PROBES = (
    "submit-accepted",
    "submit-errors",
    "work-once",
    *KEY_PROBES,
    "key-abandoned",
    "status-terminal",
    "status-steady",
    "status-cache",
    *EVENT_PROBES,
    "cors",
)

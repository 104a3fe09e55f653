"""The names of the probes, in the order of the output. A target file may accept any of them."""

PROBES = (
    "submit-accepted",
    "key-replay",
    "key-concurrent",
    "key-mismatch",
    "key-after-finish",
    "status-terminal",
    "events-live",
    "events-resume",
    "events-late",
    "events-heartbeat",
    "events-unknown-job",
)
KEY_PROBES = tuple(probe for probe in PROBES if probe.startswith("key-"))
EVENT_PROBES = tuple(probe for probe in PROBES if probe.startswith("events-"))

"""Each kind of fault, timed to meet the submit, the wait or the job's end.

The times lean on the workload. Taps fall in the first 5 s, and a job takes 20 to 30 s. A submit
leaves 200 ms after its tap, once TCP and TLS have shaken hands, and is answered 100 ms later.
"""

from dataclasses import dataclass, field

from chaoslab.scenario.model import FaultKind

# Long enough for the last fault to heal, the last job to end and patience to run out after that.
DURATION = "4m"
WORKLOAD: dict[str, dict[str, object]] = {
    "devices": {"kind": "mixed", "start": "0s..5s"},
    "job": {"duration": "20s..30s", "progress_events": 5},
}


@dataclass(frozen=True)
class Situation:
    kind: FaultKind | None
    meets: str
    description: str
    keys: dict[str, str] = field(default_factory=dict)  # of its [[faults]] table

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.meets}" if self.kind else "calm"


# In the first half of this the request is on its way, and in the second half the answer.
_IN_FLIGHT = {"after": "tap", "at": "210ms..290ms"}
# From the tap and not from "accepted", which a `sync` app never learns before the end.
_MID_JOB = {"after": "tap", "at": "5s..15s"}

CALM = Situation(None, "", "No fault")
SITUATIONS = (
    Situation(
        "network",
        "submit",
        "Round trips take 3.5 s for the first 15 s, so a submit's answer takes over 10 s",
        {"for": "15s", "rtt": "3.5s"},
    ),
    Situation(
        "network",
        "end",
        "45% of packets are lost for a minute, in which the job ends",
        _MID_JOB | {"for": "60s", "loss": "45%"},
    ),
    Situation("nat-drop", "submit", "The connection goes silent under the submit", _IN_FLIGHT),
    Situation("nat-drop", "wait", "Connections go silent while the job runs", _MID_JOB),
    Situation("handover", "wait", "The device changes network while the job runs", _MID_JOB),
    Situation("offline", "submit", "No network at the tap, nor for 30 s in all", {"for": "30s"}),
    Situation(
        "offline",
        "end",
        "No network for a minute, in which the job ends",
        _MID_JOB | {"for": "60s"},
    ),
    Situation(
        "lost-response",
        "submit",
        "For the first 40 s, submits are served and their answers lost",
        {"for": "40s"},  # until every job has ended, since that is when `sync` is answered
    ),
    Situation(
        "suspend",
        "end",
        "The app is frozen for a minute, in which the job ends; its connections die silently",
        _MID_JOB | {"for": "60s"},
    ),
    Situation(
        "kill",
        "submit",
        "The app is killed under the submit, and opened 5 s later",
        _IN_FLIGHT | {"for": "5s"},
    ),
    Situation(
        "kill",
        "end",
        "The app is killed, and opened a minute later, after the job's end",
        _MID_JOB | {"for": "60s"},
    ),
    Situation("outage", "submit", "The gateway answers 502 for the first 30 s", {"for": "30s"}),
    Situation(
        "outage",
        "end",
        "The gateway answers 502 for 40 s, in which the job ends",
        {"at": "15s", "for": "40s"},
    ),
    Situation(
        "restart",
        "wait",
        "The server dies while the job runs, and is back in 5 s",
        {"at": "10s", "for": "5s"},
    ),
)

"""Each kind of fault, timed to meet the submit, the wait or the job's end.

The times are in the faults' records, and lean on the workload here.
"""

from dataclasses import dataclass, field

from chaoslab.faults.model import fault_types
from chaoslab_reports.analysis.safeguards import JOB_S, PROGRESS_EVENTS

# Long enough for the last fault to heal, the last job to end and patience to run out after that.
DURATION = "4m"
WORKLOAD: dict[str, dict[str, object]] = {
    "devices": {"kind": "mixed", "start": "0s..5s"},
    "job": {"duration": f"{JOB_S[0]}s..{JOB_S[1]}s", "progress_events": PROGRESS_EVENTS},
}


@dataclass(frozen=True)
class Situation:
    """One fault, and the moment of an operation that it meets."""

    kind: str | None
    meets: str
    description: str
    keys: dict[str, object] = field(default_factory=dict)  # of its [[faults]] table

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.meets}" if self.kind else "calm"


CALM = Situation(None, "", "No fault")
SITUATIONS = tuple(
    Situation(kind, timing.meets, timing.description, dict(timing.keys))
    for kind, record in fault_types().items()
    for timing in record.timings
)

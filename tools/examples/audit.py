"""Checks the verdicts of `verify` against a server's ledger, which says what really ran.

It reads the ledger by itself, so that a fault in the lab's reading of logs cannot hide here.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from chaoslab_reports.analysis.verification import ProbeRecord
from chaoslab_reports.checker.outcomes import Operation

# The probes that a ledger can bear out: their IDs, the operations that they submit, and the harm
# that they are there to find. Those that share an operation are judged together.
_PROBED = (
    ("key-replay|key-after-finish", "(first|replayed-again).*", "ran_twice"),
    ("key-concurrent", "second.*|raced.*", "ran_twice"),
    ("key-abandoned", "abandoned.*", "harmed"),
    ("work-once", "lone.*", "ran_twice"),
    (".*-drop", "lone.*|.*dropped.*", "cancelled"),
)


@dataclass(frozen=True)
class Work:
    """What a ledger says of one operation."""

    start: int = 0
    end: int = 0
    cancel: int = 0

    @property
    def ran_twice(self) -> bool:
        return self.start > 1

    @property
    def cancelled(self) -> bool:
        return self.cancel > 0

    @property
    def never_ended(self) -> bool:
        return not self.end

    @property
    def harmed(self) -> bool:
        return self.ran_twice or self.cancelled or self.never_ended


Ledger = Mapping[str, Work]


def read_ledger(text: str) -> Ledger:
    events = defaultdict[str, Counter[str]](Counter)
    for event, operation, _ in map(str.split, text.splitlines()):
        events[operation][event] += 1
    return {operation: Work(**counts) for operation, counts in events.items()}


@dataclass(frozen=True)
class Audited:
    """One verdict, with what the ledger says of its operations, and where the two disagree."""

    check: str
    verdict: str
    work: Sequence[Work] = ()  # none where a ledger has nothing to say, as of a header
    disagreements: Sequence[str] = ()
    harms: Sequence[str] = ()  # that the lab reported in a scenario


def audit_run(
    name: str,
    verdict: str,
    operations: Mapping[str, Operation],
    ledger: Ledger,
    *,
    reads_ledger: bool,
) -> Audited:
    """Audits a scenario's run. `operations` are by the names that the server got."""
    work = {each: ledger.get(each, Work()) for each in operations}
    disagreements = [
        f"{each} {claim}, but the ledger has {work[each]}"
        for each, operation in operations.items()
        for claim in _false_claims(operation, verdict, work[each], reads_ledger)
    ]
    harms = sorted({harm for operation in operations.values() for harm in operation.harms})
    return Audited(name, verdict, list(work.values()), disagreements, harms)


def _false_claims(
    operation: Operation, verdict: str, work: Work, reads_ledger: bool
) -> Iterator[str]:
    if operation.jobs_created > max(1, work.start):
        yield f"is said to have made {operation.jobs_created} jobs"
    # A job may fail before it starts, and a replica that takes one over may note its end again.
    if operation.failed_jobs > max(0, max(1, work.start) - work.end):
        yield "is said to have failed"
    if operation.outcome == "shown" and not operation.failed_jobs and work.never_ended:
        yield "is said to have been shown its success"
    if verdict == "pass" and work.harmed:
        yield "passed"
    # Without the log, the lab need not see these. It must only not pass them.
    if reads_ledger and work.ran_twice and operation.jobs_created < 2:
        yield "is not reported as a duplicate"
    if reads_ledger and work.cancelled and not operation.harms:
        yield "is not reported as harmed"


def audit_probes(probes: Sequence[ProbeRecord], ledger: Ledger, *, uploads: bool) -> list[Audited]:
    """Audits the probes. With `uploads`, one of them cuts an upload, and then sends it again."""
    prefix = next(name.removesuffix("first") for name in ledger if name.endswith("-first"))
    probed = {n.removeprefix(prefix): work for n, work in ledger.items() if n.startswith(prefix)}
    if uploads:
        probed.setdefault("abandoned-upload", Work())  # work that never began has no line
    audited = {probe.id: Audited(probe.id, probe.verdict) for probe in probes}
    for ids, operations, harm in _PROBED:
        group = [probe for probe in probes if re.fullmatch(ids, probe.id) and probe.tried]
        work = [each for name, each in probed.items() if re.fullmatch(operations, name)]
        happened, verdicts = any(getattr(w, harm) for w in work), {p.verdict for p in group}
        is_wrong = verdicts <= {"pass", "warn"} if happened else "fail" in verdicts
        for probe in group:
            said = f"the verdict is {probe.verdict}, but the ledger has {work}"
            audited[probe.id] = Audited(probe.id, probe.verdict, work, [said] * is_wrong)
    return list(audited.values())

"""Which operations each fault had its effect on. Only for those is the app's conduct evidence."""

from dataclasses import dataclass

from chaoslab_reports.proxy.history import Fault, History, Request
from chaoslab_reports.proxy.operations import Operation

# These act on traffic alone. The others also strike an operation that is only waiting.
_ON_TRAFFIC = ("lost-response", "network")


@dataclass(frozen=True)
class Exposure:
    """Of one fault."""

    fault: Fault
    operations: set[int]  # indexes; unless it is `recorded`, those that may have been exposed
    discarded: list[Request]  # the requests whose answers it threw away

    @property
    def recorded(self) -> bool:
        return self.fault.touched is not None


def exposures(history: History, operations: list[Operation]) -> list[Exposure]:
    waits = [_wait(operation, history) for operation in operations]
    by_submit = {id(s): index for index, each in enumerate(operations) for s in each.submits}
    by_job = {job: index for index, each in enumerate(operations) for job in each.jobs}

    def exposure(fault: Fault) -> Exposure:
        until = history.until if fault.lasts and fault.ended_at is None else fault.ended_at
        until = fault.at if until is None else until
        waiting = {i for i, (start, end) in enumerate(waits) if start <= until and fault.at < end}
        if fault.touched is None:
            touched = [each for each in history.requests if _may_have_met(each, fault, until)]
        else:
            touched = [history.requests[index] for index in fault.touched]
        exposed = set() if fault.kind in _ON_TRAFFIC else set(waiting)
        for request in touched:
            if request.route == "submit":
                exposed.add(by_submit[id(request)])
            elif request.job in by_job:
                exposed.add(by_job[request.job])
            elif request.route == "socket":
                exposed |= waiting  # it names its jobs only in its messages
        return Exposure(fault, exposed, touched if fault.kind == "lost-response" else [])

    return [exposure(fault) for fault in history.faults]


def _wait(operation: Operation, history: History) -> tuple[float, float]:
    """From its first submit until the app had an end, or had given up on getting a job."""
    ends = [fetch.at for job in operation.jobs for fetch in history.jobs[job].fetches]
    if not operation.jobs and (over_at := operation.submits[-1].over_at) is not None:
        ends = [over_at]
    return operation.submits[0].at, min(ends, default=history.until)


def _may_have_met(request: Request, fault: Fault, until: float) -> bool:
    overlaps = request.at <= until and (request.over_at is None or fault.at <= request.over_at)
    return overlaps and (fault.kind != "lost-response" or request.ending == "cut")

"""Makes one history of a run from those of the workers that each carried a gateway."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from chaoslab.systems.target.job_tracker import SAME_JOB_ID
from chaoslab_reports.history import events as h


def merge(histories: Sequence[Sequence[h.Event]]) -> list[h.Event]:
    """The whole history. What every gateway recorded of the run as a whole stands once."""
    starts = [each[0] for each in histories if isinstance(each[0], h.RunStarted)]
    end = max(each[-1].at for each in histories)
    events: list[h.Event] = []
    of_all: list[h.FaultBegan | h.FaultEnded] = []
    doubts: dict[str, h.Doubted] = {}
    controls: list[h.Event] = []
    for history in histories:
        own_controls: list[h.Event] = []
        for event in history[1:-1]:
            if isinstance(event, h.FaultBegan | h.FaultEnded) and event.device is None:
                of_all.append(event)
            elif isinstance(event, h.Doubted):
                doubts.setdefault(event.reason, event)
            else:
                (own_controls if isinstance(event, h.ControlEnded) else events).append(event)
        controls = controls or own_controls  # the master ran them, once
    jobs = [event.job for event in events if isinstance(event, h.JobCreated)]
    if len(set(jobs)) < len(jobs):
        doubts.setdefault(SAME_JOB_ID, h.Doubted(end, SAME_JOB_ID, "delay"))
    # A fault comes first within an instant, as it does at one gateway.
    events = [*_windows(of_all), *events, *controls, *doubts.values()]
    events.sort(key=lambda event: event.at)
    start = max(starts, key=lambda each: each.end_precision_s or 0.0)
    return [start, *events, replace(histories[0][-1], at=end)]


def _windows(events: list[h.FaultBegan | h.FaultEnded]) -> Iterator[h.Event]:
    """Each fault from when the first gateway had it until the last was rid of it."""
    gateways = Counter(event.fault for event in events if isinstance(event, h.FaultBegan))
    begun: set[int] = set()
    for event in sorted(events, key=lambda event: event.at):
        if isinstance(event, h.FaultEnded):
            gateways[event.fault] -= 1
            if not gateways[event.fault]:
                yield event
        elif event.fault not in begun:
            begun.add(event.fault)
            yield event

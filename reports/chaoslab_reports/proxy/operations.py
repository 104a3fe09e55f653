"""Which submits were tries at one operation. A proxy sees no taps, so it has to infer that."""

from dataclasses import dataclass, field

from chaoslab_reports.history.spans import time_outside
from chaoslab_reports.proxy.history import History, Request

CLOSE_TOGETHER_S = 60.0


@dataclass
class Operation:
    submits: list[Request] = field(default_factory=list)

    @property
    def jobs(self) -> list[int]:
        return list(dict.fromkeys(each.job for each in self.submits if each.job is not None))

    @property
    def keys(self) -> set[int]:
        return {each.key for each in self.submits if each.key is not None}

    @property
    def confirmed(self) -> int:
        """Jobs beyond the first that one key gave."""
        seen: set[int] = set()
        keys: set[int] = set()
        count = 0
        for each in self.submits:
            if each.job is not None and each.key is not None:
                count += each.key in keys and each.job not in seen
                keys.add(each.key)
            if each.job is not None:
                seen.add(each.job)
        return count

    @property
    def suspected(self) -> int:
        return max(0, len(self.jobs) - 1) - self.confirmed


def operations(history: History) -> list[Operation]:
    found: list[Operation] = []
    by_key: dict[int | None, Operation] = {}
    by_body: dict[int | None, Operation] = {}
    for submit in (each for each in history.requests if each.route == "submit"):
        operation = by_key.get(submit.key)
        alike = by_body.get(submit.body)
        if operation is None and alike and _looks_like_a_retry(submit, alike, history):
            operation = alike
        if operation is None:
            found.append(operation := Operation())
        operation.submits.append(submit)
        if submit.key is not None:
            by_key[submit.key] = operation
        if submit.body is not None:
            by_body[submit.body] = operation
    return found


def _looks_like_a_retry(submit: Request, earlier: Operation, history: History) -> bool:
    last = earlier.submits[-1]
    since = submit.at if last.over_at is None else last.over_at
    if time_outside(since, submit.at, history.fault_spans(cutting_off=True)) > CLOSE_TOGETHER_S:
        return False
    if submit.key is not None:
        # A new key says "another operation", which is believed if the last one had its answer.
        answered = [each.accepted_at for each in earlier.submits]
    else:
        answered = [fetch.at for job in earlier.jobs for fetch in history.jobs[job].fetches]
    return not any(at is not None and at <= submit.at for at in answered)

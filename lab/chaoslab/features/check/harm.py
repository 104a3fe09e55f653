"""Whether a job that a probe disturbed came to as good an end as one that it did not."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from chaoslab.features.check.caller import Caller, sentence
from chaoslab.features.check.finding import Finding
from chaoslab.features.check.watch import Watch
from chaoslab.systems.target.session import TargetError


@dataclass(frozen=True)
class Disturbance:
    """What a probe does to a job. `repeat` does it to a new one."""

    what: str  # as in "after its submit was abandoned"
    fix: str
    repeat: Callable[[], Awaitable[Watch]]


async def judge_harm(
    caller: Caller, watch: Watch, usual: Watch, disturbance: Disturbance, exchange: list[str]
) -> Finding | None:
    """Waits for the job's end. A job may fail by chance, so it takes two to fail the probe."""
    await watch.over.wait()
    if not (usual.end and (harm := watch.harm(usual))):
        return None
    exchange = [*exchange, *([caller.line(watch.last, "afterwards")] if watch.last else [])]
    summary = f"After {disturbance.what}, the job {harm}. One that was spared this did not."
    if watch.end:
        try:
            second = await disturbance.repeat()
        except TargetError as error:
            summary += f" It could not be tried again: {sentence(error)}"
            return Finding("unknown", summary, exchange, disturbance.fix)
        await second.over.wait()
        if not second.harm(usual):
            summary = f"After {disturbance.what}, one job of two {harm}. That may be chance."
            return Finding("warn", summary, exchange, disturbance.fix)
    return Finding("fail", summary, exchange, disturbance.fix)

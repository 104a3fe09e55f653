"""One attempt at the demonstration job, which only waits. A product's own work goes here."""

from collections.abc import Awaitable, Callable

import trio

from chaoslab_server.jobs import Job, JobEvent


class RequestedCrash(Exception):
    """The job's body asked for it."""


async def work(
    job: Job,
    attempt: int,
    newest: JobEvent,
    seconds_done: float,
    report: Callable[[JobEvent], Awaitable[None]],
) -> None:
    """Report each event after `newest` when it is due, so work done again passes in silence."""
    # Every deadline counts from one instant, so lateness does not add up.
    started = trio.current_time() - seconds_done
    crashes = job.poison == "crash" or attempt <= job.fail_attempts
    goes_wrong = crashes or job.poison == "hang"
    event = newest
    while not event.is_end:
        event = job.event_after(event)
        if goes_wrong and (event.is_end or event.progress > 0.5):
            await trio.sleep_until(started + job.duration / 2)
            if crashes:
                raise RequestedCrash
            await trio.sleep_forever()
        await trio.sleep_until(started + job.seconds_until(event))
        await report(event)

"""How many jobs that take no time go through in a second, from the submit to the stored end."""

import trio

from .stack import GIVE_UP_S, Stack

CALLERS = 50


async def jobs_per_second(stack: Stack, steps: int, seconds: float) -> float:
    body = {"duration": 0, "progressEvents": 0, "multiStep": steps > 1}
    began, ended = trio.current_time(), 0

    async def keep_calling() -> None:
        nonlocal ended
        while trio.current_time() < began + seconds:
            end = await stack.ask("/jobs/sync", body)
            assert end["status"] == "completed", end
            ended += 1

    with trio.fail_after(seconds + GIVE_UP_S):
        async with trio.open_nursery() as nursery:
            for _ in range(CALLERS):
                nursery.start_soon(keep_calling)
    return ended / (trio.current_time() - began)

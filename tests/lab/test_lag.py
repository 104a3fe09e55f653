import pytest
import trio

from chaoslab.live.lag import SITE_TURNS, watch_loop
from chaoslab.recorder import Recorder


@pytest.mark.parametrize(("turn_s", "lags"), [(0.001, False), (0.05, True)])
async def test_a_busy_loop_lags_although_no_single_turn_is_slow(mock_clock, turn_s, lags):
    recorder = Recorder(trio.current_time)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch_loop, "the server", [recorder], SITE_TURNS)
        for _ in range(500):
            mock_clock.jump(turn_s)
            await trio.lowlevel.checkpoint()
        nursery.cancel_scope.cancel()
    assert bool(recorder.events) == lags

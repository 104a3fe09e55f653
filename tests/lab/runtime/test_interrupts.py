import signal

import pytest
import trio

from chaoslab.errors import LabError
from chaoslab.runtime.interrupts import run_interruptibly


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_code_that_swallows_exceptions_cannot_lose_a_signal(stop):
    async def main():
        try:  # noqa: SIM105
            signal.raise_signal(stop)
        except BaseException:
            pass
        await trio.sleep(30)

    with pytest.raises(KeyboardInterrupt):
        run_interruptibly(main)


def test_the_labs_own_error_comes_out_of_any_group():
    async def main():
        raise ExceptionGroup("", [OSError(), ExceptionGroup("", [LabError("the cause")])])

    with pytest.raises(LabError, match="the cause"):
        run_interruptibly(main)

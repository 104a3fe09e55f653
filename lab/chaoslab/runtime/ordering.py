"""Puts what is planned for one instant into one order, on either clock."""

import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

import trio

from chaoslab.runtime.recorder import Recorder


class Step(IntEnum):
    """Faults that meet end to end leave no gap, and a tap finds every fault as it should be."""

    FAULT_BEGINS = 0
    FAULT_ENDS = 1
    TAP = 2


class Turn(NamedTuple):
    at: float
    step: Step
    number: int  # such as the fault's place in its file


class Turns:
    """Left to the scheduler, the order would differ from one strategy to the next."""

    def __init__(self) -> None:
        self._booked: list[Turn] = []
        self._waiting = trio.lowlevel.ParkingLot()

    @contextmanager
    def booked(self, at: float, step: Step, number: int) -> Iterator[Turn]:
        """Later turns wait until this block ends, or the turn is given up."""
        turn = Turn(round(at, 6), step, number)
        bisect.insort(self._booked, turn)
        try:
            yield turn
        finally:
            self.give_up(turn)

    async def wait(self, turn: Turn, recorder: Recorder) -> None:
        await recorder.sleep_until(turn.at)
        # Tasks that were started or woken together with this one book their turns first.
        await trio.lowlevel.checkpoint()
        while self._booked[0] < turn:
            await self._waiting.park()

    def give_up(self, turn: Turn) -> None:
        if turn in self._booked:
            self._booked.remove(turn)
            self._waiting.unpark_all()


class Moment:
    """When something first happened."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._happened = trio.Event()
        self._at = 0.0

    def set(self) -> None:
        if not self._happened.is_set():
            self._at = self._recorder.now()
            self._happened.set()

    async def wait(self) -> float:
        await self._happened.wait()
        return self._at

"""Puts what is planned for one instant into one order, on either clock."""

import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

import trio

from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.timers import Waiters


class Phase(IntEnum):
    """The order within one instant.

    Faults that meet end to end leave no gap, and a tap finds every fault as it should be.
    """

    FAULT_BEGINS = 0
    FAULT_ENDS = 1
    TAP = 2


class Turn(NamedTuple):
    """A place in the order of what is planned."""

    at: float
    phase: Phase
    number: int  # such as the fault's place in its file


class Turns:
    """A queue for what is planned. Left to Trio, its order would differ between strategies."""

    __slots__ = ("_booked", "_waiting")

    def __init__(self) -> None:
        self._booked: list[Turn] = []
        self._waiting = Waiters()

    @contextmanager
    def booked(self, at: float, phase: Phase, number: int) -> Iterator[Turn]:
        """Books a turn. Later ones wait until this block ends, or the turn is given up."""
        turn = Turn(round(at, 6), phase, number)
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
            await self._waiting.wait()

    def give_up(self, turn: Turn) -> None:
        if turn in self._booked:
            self._booked.remove(turn)
            self._waiting.wake_all()


class Moment:
    """The time of something that may be yet to happen, and a way to wait for it."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._happened = trio.Event()
        self.at = 0.0

    def set(self, at: float | None = None) -> None:
        if not self._happened.is_set():
            self.at = self._recorder.now() if at is None else at
            self._happened.set()

    @property
    def has_come(self) -> bool:
        return self._happened.is_set()

    async def wait(self) -> float:
        await self._happened.wait()
        return self.at

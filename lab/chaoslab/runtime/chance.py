"""Seeded random numbers for each of many devices, without a generator's 2.5 kB for each."""

from random import Random
from typing import Any, cast

_WORD_BITS = 32  # a generator gives out whole words
_FEW_WORDS = 16


class _Sparse:
    """Draws just as `Random(seed)` does. While only a few bits are asked for, it keeps no state."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._words_drawn = 0
        self._kept: Random | None = None

    def getrandbits(self, count: int) -> int:
        generator = self._generator()
        self._words_drawn += -(-count // _WORD_BITS)
        if self._words_drawn > _FEW_WORDS:
            self._kept = generator
        return generator.getrandbits(count)

    def __getattr__(self, name: str) -> Any:
        self._kept = self._generator()
        setattr(self, name, method := getattr(self._kept, name))
        return method

    def _generator(self) -> Random:
        if self._kept:
            return self._kept
        generator = Random(self._seed)
        generator.getrandbits(_WORD_BITS * self._words_drawn)
        return generator


def sparse_random(seed: str) -> Random:
    """`Random(seed)`, for a holder that may draw little or nothing. It is seeded at first use."""
    return cast(Random, _Sparse(seed))

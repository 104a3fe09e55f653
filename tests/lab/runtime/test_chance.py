import gc
from random import Random

import pytest

from chaoslab.runtime.chance import sparse_random

DRAWS = [
    *(lambda random, bits=bits: random.getrandbits(bits) for bits in (0, 1, 32, 33, 64, 128, 999)),
    lambda random: random.random(),
    lambda random: random.uniform(2, 3),
    lambda random: random.sample(range(100), 3),
]


@pytest.mark.parametrize("seed", range(30))
def test_it_draws_what_a_whole_generator_does(seed):
    sparse, whole = sparse_random(f"s{seed}"), Random(f"s{seed}")
    for draw in Random(seed).choices(DRAWS, k=20):
        assert draw(sparse) == draw(whole)


def test_a_key_leaves_no_generator_behind():
    sparse = sparse_random("seed")
    sparse.getrandbits(128)
    assert not any(isinstance(each, Random) for each in gc.get_referents(vars(sparse)))

import numpy as np
import pytest

from logic_reward.rules.predicates import bitsets


@pytest.mark.parametrize("size", [1, 6, 64, 130])
def test_function_closure_matches_warshall(size):
    rng = np.random.default_rng(size)
    # Trees that end in loops or in nothing, and one chain through every object.
    successors = np.vstack([rng.integers(size + 2, size=(5, size)), np.arange(1, size + 1)])
    relation = successors[:, :, None] == np.arange(size)
    expected = relation.copy()
    for middle in range(size):
        expected |= expected[:, :, [middle]] & expected[:, [middle], :]
    assert np.array_equal(
        bitsets.unpack_bits(bitsets.compute_closure(bitsets.pack_bits(relation)), size), expected
    )

from itertools import pairwise

import numpy as np
import pytest

from logic_reward.rules.predicates.columns import round_thresholds


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("scale", [0.1, 0.01, -0.3, 1 / 3])
def test_thresholds_separate_adjacent_levels(dtype, scale):
    levels = np.sort(np.arange(11) * scale).astype(dtype)
    thresholds = round_thresholds(levels)
    for (low, high), threshold in zip(pairwise(levels), thresholds, strict=True):
        assert low <= threshold < high
        assert float(low) <= threshold < float(high)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("level_count", [21, 51, 101])
def test_thresholds_do_not_depend_on_precision(dtype, level_count):
    values = np.linspace(0, 1, level_count).astype(dtype).repeat(7)
    thresholds = round_thresholds(values)
    assert len(thresholds) >= 15
    for threshold in thresholds:
        np.testing.assert_array_equal(values > threshold, values.astype(float) > threshold)

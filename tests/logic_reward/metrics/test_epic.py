import numpy as np
import pytest

from logic_reward import compute_epic_distance, plot_reward_grid

RNG = np.random.default_rng(0)
TRANSITIONS = RNG.integers(20, size=(3, 4000))
FIRST, SECOND, POTENTIAL = RNG.normal(size=(3, 20))


def measure_distance(reward):
    return compute_epic_distance(lambda s, a, n: FIRST[a], reward, *TRANSITIONS, gamma=0.9)


def test_distance_ignores_scale_shift_and_shaping():
    distance = measure_distance(
        lambda s, a, n: 3 * FIRST[a] + 1 + 0.9 * POTENTIAL[n] - POTENTIAL[s]
    )
    assert distance == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("other", [-FIRST, SECOND])
def test_distance_of_action_rewards_is_the_pearson_distance(other):
    correlation = np.corrcoef(FIRST[TRANSITIONS[1]], other[TRANSITIONS[1]])[0, 1]
    assert measure_distance(lambda s, a, n: other[a]) == pytest.approx(
        ((1 - correlation) / 2) ** 0.5
    )


def test_pure_shaping_has_no_distance():
    with pytest.raises(ValueError, match="reward_b is constant"):
        measure_distance(lambda s, a, n: 0.9 * POTENTIAL[n] - POTENTIAL[s])


def test_plot_keeps_grid_layout():
    axes = plot_reward_grid(lambda s, a, n: FIRST[s], np.arange(20).reshape(4, 5))
    assert axes.images[0].get_array().tolist() == FIRST.reshape(4, 5).tolist()

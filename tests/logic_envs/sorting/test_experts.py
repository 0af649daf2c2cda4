import gymnasium as gym
import numpy as np
import pytest

import logic_envs


@pytest.mark.parametrize(("size", "episodes"), [(10, 1000), (40, 200), (80, 50)])
def test_mean_swaps_are_size_minus_the_harmonic_number(size, episodes):
    env = gym.make("LogicSorting-v0", size=size)
    swaps = [len(episode) for episode in logic_envs.demonstrate(env, episodes)]
    expected = size - sum(1 / k for k in range(1, size + 1))
    assert np.mean(swaps) == pytest.approx(expected, abs=3 * np.std(swaps) / np.sqrt(episodes))


def test_selection_expert_is_optimal_and_sorts_left_to_right():
    env = gym.make("LogicSorting-v0", size=9)
    optimal, selection = (
        logic_envs.demonstrate(env, 30, expert=name) for name in ("optimal", "selection")
    )
    assert list(map(len, selection)) == list(map(len, optimal))
    assert all((np.diff(episode.acts % 9) > 0).all() for episode in selection)
    assert not all((np.diff(episode.acts % 9) > 0).all() for episode in optimal)

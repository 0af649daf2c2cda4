import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.blocks_world.deadlocks import find_min_feedback_set
from logic_envs.core.task import get_task


@pytest.mark.parametrize(
    ("expert", "size", "episodes", "mean"),
    [
        ("optimal", 10, 300, 9.9),
        ("gn2", 10, 500, 10.0),
        ("gn1", 10, 500, 10.2),
        ("unstack-all", 10, 500, 12.1),
        ("optimal", 40, 40, 48.3),
        ("gn2", 40, 60, 50.0),
        ("gn1", 40, 100, 54.2),
        ("unstack-all", 40, 100, 63.4),
        ("optimal", 80, 6, 102.7),
        ("gn2", 80, 15, 109.3),
        ("gn1", 80, 30, 118.9),
        ("unstack-all", 80, 30, 135.9),
    ],
)
def test_mean_moves_match_an_independent_estimate(expert, size, episodes, mean):
    env = gym.make("LogicBlocksWorld-v0", size=size)
    moves = [len(episode) for episode in logic_envs.demonstrate(env, episodes, expert=expert)]
    # Three standard errors of the difference; the estimates come from 500 instances each.
    tolerance = 3 * np.std(moves, ddof=1) * np.sqrt(1 / episodes + 1 / 500)
    assert np.mean(moves) == pytest.approx(mean, abs=tolerance)


def test_optimal_plan_is_repaired_after_random_moves():
    """At a size with deadlocks, the cached plan must be as short as a recomputed one."""
    env, rng = gym.make("LogicBlocksWorld-v0", size=16, slip=0.1), np.random.default_rng(0)
    task = get_task(env)
    act = task.expert("optimal")(rng)

    def count_remaining_moves(states):
        facts = task.vocabulary.facts(states)
        return np.sum(~facts["placed"]) + find_min_feedback_set(facts).sum()

    for seed in range(8):
        (observation, info), done = env.reset(seed=seed), False
        while not done:
            (action,), next_states = act(observation[None]), observation[None].copy()
            task.apply(next_states, np.array([0]), np.array([action]))
            assert (
                count_remaining_moves(next_states) == count_remaining_moves(observation[None]) - 1
            )
            if rng.random() < 0.2:
                action = rng.choice(np.flatnonzero(info["action_mask"]))
            observation, _, terminated, truncated, info = env.step(action)
            done = terminated or truncated

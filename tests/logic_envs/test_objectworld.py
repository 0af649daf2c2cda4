import math
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import logic_envs
from docs.generate.snippets import read_code_blocks, run_block

ENV_ID = "LogicObjectworld-v0"


def test_env_passes_gymnasium_checks_and_renders():
    env = gym.make(ENV_ID, size=6, render_mode="rgb_array").unwrapped
    check_env(env, skip_render_check=True)
    assert env.render().shape == (512, 960, 3)


def test_reward_follows_the_published_definition():
    world = gym.make(ENV_ID, size=16, map_seed=3).unwrapped.world

    def is_near(cell, outer_colour, radius):
        objects = world.positions[world.colours[:, 0] == outer_colour]
        return any(math.dist(cell, position) <= radius for position in objects)

    for cell, reward in np.ndenumerate(world.rewards):
        assert reward == is_near(cell, 0, 3) * (1 if is_near(cell, 1, 2) else -1)
    assert set(world.rewards.ravel()) == {-1, 0, 1}


def test_table_matches_sampled_steps():
    env, counts, expected = gym.make(ENV_ID, size=5, wind=0.5).unwrapped, Counter(), Counter()
    start = tuple(env.reset(seed=0, options={"start": [0, 2]})[0])
    for _ in range(2000):
        env.reset(options={"start": [0, 2]})
        counts[tuple(env.step(3)[0])] += 1 / 2000
    for probability, successor, _, _ in env.P[start][3]:
        expected[successor] += probability
    assert dict(counts) == pytest.approx(dict(expected), abs=0.03)


def test_table_expert_takes_a_shortest_path():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    episodes = logic_envs.demonstrate(env, 10)
    assert {(len(episode), episode.rews.sum(), episode.terminal) for episode in episodes} == {
        (6, 1, True)
    }


@pytest.mark.parametrize("options", [{"size": 1}, {"wind": 2}, {"map_seed": -1}])
def test_invalid_setting_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gym.make(ENV_ID, **options)


def test_page_shows_actual_output():
    (block,) = read_code_blocks("docs/envs.md#objectworld")
    assert run_block(block, {}) == block.output

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from docs.generate.snippets import read_code_blocks, run_block
from logic_envs.maze.experts import demonstrate

MAZE = "logic_envs:LogicMaze-v0"


def test_env_passes_gymnasium_checks():
    check_env(gym.make(MAZE).unwrapped, skip_render_check=True)
    env = gym.make(MAZE, render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().shape == (512, 960, 3)


@pytest.mark.parametrize(
    ("wall", "start", "action", "expected"),
    [
        ((-1, 0.3), (-0.6, -0.1), (1, 1), (-0.4, -0.1)),
        ((-1, 0.3), (-0.6, 0.1), (0, -1), (-0.6, 0.1)),
        ((-0.3, 1), (-0.6, -0.1), (1, 1), (-0.4, 0.1)),
        # The move ends beyond the wall's end, but crosses at x = 0.24.
        ((-1, 0.3), (0.2, -0.04), (1, 1), (0.4, -0.04)),
        ((-1, 0.3), (0.9, -0.6), (5, -5), (1, -0.8)),
    ],
)
def test_wall_and_borders_limit_moves(wall, start, action, expected):
    env = gym.make(MAZE, wall=wall)
    env.reset(options={"start": start})
    assert env.step(np.float32(action))[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("wall", [(-1, 0.3), (-0.3, 1), (-0.6, 0.4)])
def test_expert_reaches_goal_and_stays(wall):
    for episode in demonstrate(gym.make(MAZE, wall=wall), 10, noise=0):
        distances = np.linalg.norm(episode.obs[:-1] - (0, 0.6), axis=1)
        assert np.array_equal(episode.rews, distances <= 0.25)
        assert (len(episode), episode.rews[12:].min()) == (50, 1)


def test_invalid_input_is_rejected():
    for wall in [(-1, 1), (0.6, 0.2), (0, 2), "left"]:
        with pytest.raises(ValueError, match="wall must be"):
            gym.make(MAZE, wall=wall)
    env = gym.make(MAZE).unwrapped
    with pytest.raises(ValueError, match="start must be two numbers"):
        env.reset(options={"start": (0.5, np.nan)})
    env.reset()
    with pytest.raises(ValueError, match="action must be two finite numbers"):
        env.step(np.array([np.nan, 0]))


def test_page_shows_actual_output():
    (block,) = read_code_blocks("docs/envs.md#maze")
    assert run_block(block, {}) == block.output

"""A controller that takes the shorter way around the wall, and its demonstrations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from logic_envs.core.demonstrations import MAX_EPISODES, Episode, make_instance_rng
from logic_envs.core.options import check_integer
from logic_envs.maze.dynamics import GOAL, HORIZON, MAX_DISPLACEMENT, WALL_Y, Wall
from logic_envs.maze.env import MazeEnv

if TYPE_CHECKING:
    import gymnasium as gym

_CLEARANCE = 0.06


def select_action(position: np.ndarray, wall: Wall) -> np.ndarray:
    """Move at full speed to the best opening, and from above the wall to the goal's centre."""
    (x, y), (left, right) = position, wall
    target_x = GOAL[0]
    if y < WALL_Y:
        openings = [min(x, left - _CLEARANCE)] if left > -1 else []
        openings += [max(x, right + _CLEARANCE)] if right < 1 else []
        target_x = min(openings, key=lambda opening: abs(opening - x) + abs(opening - GOAL[0]))
    return ((np.array([target_x, GOAL[1]]) - position) / MAX_DISPLACEMENT).clip(-1, 1)


def demonstrate(
    env: gym.Env, episodes: int = 50, *, noise: float = 0.3, seed: int = 0
) -> list[Episode]:
    """Record the expert, with Gaussian action noise of standard deviation `noise`.

    The wall of `env` is used; the env itself is not stepped.
    """
    if not isinstance(env.unwrapped, MazeEnv):
        raise TypeError(f"env must be a LogicMaze-v0, got {env}.")
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise must be a finite number from 0 up, got {noise!r}.")
    maze = MazeEnv(env.unwrapped.wall)
    rngs = make_instance_rng(seed).spawn(check_integer("episodes", episodes, 1, MAX_EPISODES))
    return [_record_episode(maze, noise, rng) for rng in rngs]


def _record_episode(maze: MazeEnv, noise: float, rng: np.random.Generator) -> Episode:
    maze.np_random = rng
    observations, actions, rewards = [maze.reset()[0]], [], []
    for _ in range(HORIZON):
        action = rng.normal(select_action(observations[-1], maze.wall), noise).clip(-1, 1)
        actions.append(action.astype(np.float32))
        observation, reward, *_ = maze.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
    return Episode(np.array(observations), np.array(actions), np.array(rewards), terminal=False)

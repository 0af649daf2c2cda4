"""The full state of a MiniGrid env as one array.

MiniGrid's own `FullyObsWrapper` omits the carried object and the cell under the agent, and keeps
the mission as text, which SB3 and `imitation` cannot batch.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np

# These are MiniGrid's encodings, so that a saved model loads without that package.
EMPTY, WALL, FLOOR, DOOR, KEY, BALL, BOX, GOAL, LAVA = range(1, 10)
OPEN, CLOSED, LOCKED = range(3)
ACTION_COUNT = 7

KIND, COLOR, STATE, IN_MISSION = range(4)
"""The channels that describe an object."""
CELL, CARRIED, DIRECTION = slice(0, 4), slice(4, 8), 8
"""The channels of a cell's object and, in the agent's cell, its carried object and direction."""

WRAPPER_HINT = (
    "Add `from logic_envs.minigrid import GridObservation` and `env = GridObservation(env)`, in "
    "place of MiniGrid's observation wrappers, and record the demonstrations in that env."
)


class GridSpace(gym.spaces.Box):
    """The observation space of `GridObservation`. Its type selects the vocabulary."""

    def __init__(self, width: int, height: int) -> None:
        # SB3 would transpose and rescale a uint8 array as an image.
        super().__init__(0, np.iinfo(np.int8).max, (width, height, DIRECTION + 1), np.int8)


class GridObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Observe the full state of a MiniGrid env, as an int8 array of shape `[width, height, 9]`.

    Channels 0 to 2 are MiniGrid's kind, color and state of the cell's object, and channel 3 is 1
    if the mission names that color and kind, as in "red ball". In the agent's cell, channels 4 to
    7 describe the carried object likewise, and channel 8 is the agent's direction plus 1.

    Args:
        env: A MiniGrid env.
    """

    def __init__(self, env: gym.Env) -> None:
        if not is_minigrid_env(env):
            raise TypeError(f"env must be a MiniGrid env, got {env}.")
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        world: Any = env.unwrapped
        self.observation_space = GridSpace(world.width, world.height)
        # Dynamic-Obstacles declares only the three moves, but it accepts all seven actions.
        self.action_space = gym.spaces.Discrete(ACTION_COUNT)

    def observation(self, observation: Any) -> np.ndarray:
        world: Any = self.unwrapped
        phrases = set(pairwise(re.findall(r"\w+", world.mission)))

        def encode_object(item: Any) -> tuple[int, ...]:
            if item is None:
                return EMPTY, 0, 0, 0
            return *item.encode(), (item.color, item.type) in phrases

        cells = np.array([encode_object(item) for item in world.grid.grid], dtype=np.int8)
        state = np.zeros((world.width, world.height, DIRECTION + 1), dtype=np.int8)
        state[..., CELL] = cells.reshape(world.height, world.width, -1).swapaxes(0, 1)
        agent_cell = state[tuple(world.agent_pos)]
        agent_cell[CARRIED] = encode_object(world.carrying)
        agent_cell[DIRECTION] = world.agent_dir + 1
        return state


def is_minigrid_env(env: object) -> bool:
    """Return whether `env` is a MiniGrid env or wraps one. MiniGrid is not imported."""
    bases = type(getattr(env, "unwrapped", None)).__mro__
    return any(base.__module__ == "minigrid.minigrid_env" for base in bases)

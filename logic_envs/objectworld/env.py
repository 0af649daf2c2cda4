"""`LogicObjectworld-v0`."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.demonstrations import MAX_SEED
from logic_envs.core.env import RESET_NEEDED_MESSAGE
from logic_envs.core.options import (
    check_actions,
    check_integer,
    check_keys,
    check_probability,
    whole_numbers,
)
from logic_envs.objectworld.dynamics import ACTION_NAMES, Cell, list_outcomes, move_agent
from logic_envs.objectworld.instances import FEATURE_NAMES, MAX_DISTANCE, sample_map
from logic_envs.objectworld.render import format_text, make_shapes

MAX_SIZE = 128


class ObjectworldEnv(gym.Env[np.ndarray, Any]):
    """Walk a windy grid whose reward depends on the distances to coloured objects.

    Args:
        size: The number of rows, and of columns.
        wind: The probability that a uniformly random action replaces the agent's.
        map_seed: Determines the objects. The seed of `reset` determines the start and the wind.
        render_mode: `"human"` for a window, `"rgb_array"` for pixels or `"ansi"` for text.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 4}  # noqa: RUF012
    feature_names, action_names = FEATURE_NAMES, ACTION_NAMES

    def __init__(
        self, size: int = 24, wind: float = 0.3, map_seed: int = 0, render_mode: str | None = None
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            modes = ", ".join(self.metadata["render_modes"])
            raise ValueError(f"render_mode must be one of {modes}, got {render_mode!r}.")
        self.wind, self.render_mode = check_probability("wind", wind), render_mode
        self.world = sample_map(
            check_integer("size", size, 2, MAX_SIZE),
            check_integer("map_seed", map_seed, 0, MAX_SEED),
        )
        # All sizes share one space, so that a reward or a policy can move between them.
        high = np.array([MAX_SIZE - 1] * 2 + [MAX_DISTANCE] * (len(FEATURE_NAMES) - 2))
        self.observation_space = gym.spaces.Box(0 * high, high, dtype=np.int64)
        self.action_space = gym.spaces.Discrete(len(ACTION_NAMES))
        self._cell: Cell | None = None

    @cached_property
    def P(self) -> dict[tuple[int, ...], Any]:
        """`P[tuple(observation)][action]` lists (probability, next, reward, terminated)."""
        return list_outcomes(self.world, self.wind)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        size = self.world.size
        start = self.np_random.integers(size, size=2)
        if options:
            check_keys(options, ["start"])
            start = whole_numbers("start", options["start"])
            if len(start) != 2 or not 0 <= start.min() <= start.max() < size:
                raise ValueError(
                    f"start must be a row and a column from 0 to {size - 1}, got {start.tolist()}."
                )
        return self._enter_cell((int(start[0]), int(start[1]))), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._cell is None:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        (taken,) = check_actions([action], 1, len(ACTION_NAMES))
        if self.np_random.random() < self.wind:
            taken = self.np_random.integers(len(ACTION_NAMES))
        reward = float(self.world.rewards[self._cell])
        observation = self._enter_cell(move_agent(self._cell, taken, self.world.size))
        return observation, reward, False, False, {}

    def render(self) -> Any:
        if self._cell is None:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        if self.render_mode is None:
            gym.logger.warn("Nothing to render: make the env with a render_mode.")
            return None
        if self.render_mode == "ansi":
            return format_text(self.world, self._cell)
        from logic_envs.core import drawing, window

        frame = drawing.draw_shapes(make_shapes(self.world, self._cell))
        if self.render_mode == "rgb_array":
            return frame
        window.show_frame(frame, "Objectworld", 1 / self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self.render_mode == "human":
            from logic_envs.core import window

            window.close()

    def _enter_cell(self, cell: Cell) -> np.ndarray:
        self._cell = cell
        if self.render_mode == "human":
            self.render()
        return self.world.observations[cell].copy()

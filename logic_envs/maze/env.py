"""The Gymnasium env."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.env import RESET_NEEDED_MESSAGE
from logic_envs.core.options import check_keys
from logic_envs.maze.dynamics import Point, Wall, is_in_goal, move_point
from logic_envs.maze.instances import LEFT_WALL, parse_pair, parse_wall, sample_start
from logic_envs.maze.render import format_text, make_shapes


class MazeEnv(gym.Env[np.ndarray, np.ndarray]):
    """Steer a point around a wall to a goal. Each step that starts in the goal has reward 1.

    Args:
        wall: The x coordinates of the wall's ends. The observation does not include them.
        render_mode: `"human"` for a window, `"rgb_array"` for pixels or `"ansi"` for text.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, wall: Wall = LEFT_WALL, render_mode: str | None = None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            modes = ", ".join(self.metadata["render_modes"])
            raise ValueError(f"render_mode must be one of {modes}, got {render_mode!r}.")
        self.wall, self.render_mode = parse_wall(wall), render_mode
        self.observation_space = gym.spaces.Box(-1, 1, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self._position: Point | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if not options:
            return self._set_position(sample_start(self.np_random)), {}
        check_keys(options, ["start"])
        return self._set_position(parse_pair("start", options["start"])), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._position is None:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        array = np.asarray(action)
        if array.shape != (2,) or not math.isfinite(sum(velocity := array.tolist())):
            raise ValueError(f"action must be two finite numbers, got {action!r}.")
        reward = float(is_in_goal(self._position))
        observation = self._set_position(move_point(self._position, velocity, self.wall))
        return observation, reward, False, False, {}

    def render(self) -> Any:
        if self._position is None:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        if self.render_mode is None:
            gym.logger.warn("Nothing to render: make the env with a render_mode.")
            return None
        if self.render_mode == "ansi":
            return format_text(self._position, self.wall)
        from logic_envs.core import drawing, window

        frame = drawing.draw_shapes(make_shapes(self._position, self.wall))
        if self.render_mode == "rgb_array":
            return frame
        window.show_frame(frame, "Maze", 1 / self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self.render_mode == "human":
            from logic_envs.core import window

            window.close()

    def _set_position(self, position: Point) -> np.ndarray:
        """Return the observation. The state is rounded to it, so that both are on one side."""
        observation = np.array(position, dtype=np.float32)
        self._position = tuple(observation.tolist())
        if self.render_mode == "human":
            self.render()
        return observation

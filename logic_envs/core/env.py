"""The Gymnasium adapter: a simulator with one row."""

from __future__ import annotations

import operator
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.options import Size, check_boolean, check_probability, parse_size_range
from logic_envs.core.simulator import Setup, Simulator
from logic_envs.core.task import STATE_DTYPE, Task

RESET_NEEDED_MESSAGE = "Call reset() before step() or render()."


class LogicEnv(gym.Env[np.ndarray, Any]):
    """A Gymnasium env for the subclass's `task`.

    Args:
        size: The number of objects, or an inclusive (min, max) range to sample it from.
        fixed_horizon: Make the goal absorbing, so that every episode runs to the step limit.
        slip: The probability that a legal move has no effect.
        render_mode: `"human"` for a window, `"rgb_array"` for pixels or `"ansi"` for text.
    """

    task: Task
    action_space: gym.spaces.Discrete
    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        size: Size = 8,
        *,
        fixed_horizon: bool = False,
        slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            modes = ", ".join(self.metadata["render_modes"])
            raise ValueError(f"render_mode must be one of {modes}, got {render_mode!r}.")
        self.render_mode = render_mode
        sizes = parse_size_range(size, self.task.size_limits)
        fixed_horizon, slip = (
            check_boolean("fixed_horizon", fixed_horizon),
            check_probability("slip", slip),
        )
        self.setup = Setup(self.task, sizes, fixed_horizon, slip)
        self.settings: dict[str, Any] = {
            "size": sizes,
            "fixed_horizon": fixed_horizon,
            "slip": slip,
        }
        """The constructor arguments that reproduce this env's episodes."""
        self._has_reset = self._has_window = False
        self._simulator = Simulator(self.setup, [self.np_random])
        upper_bounds = self.task.upper_bounds(self.setup.capacity).astype(STATE_DTYPE)
        self.observation_space = gym.spaces.Box(
            np.zeros_like(upper_bounds), upper_bounds, dtype=STATE_DTYPE
        )
        self._action_count = self._simulator.masks.shape[1]
        self.action_space = gym.spaces.Discrete(self._action_count)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.generators[0] = self.np_random
        self._simulator.reset(options=options)
        self._has_reset = True
        if self.render_mode == "human":
            self.render()
        return self._simulator.states[0].copy(), {"action_mask": self.action_masks()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._has_reset:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        # Gymnasium lets a caller replace the generator at any time.
        self._simulator.generators[0] = self.np_random
        rewards, terminated, truncated = self._simulator.step(
            np.array([self._validate_action(action)])
        )
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": self.action_masks(), "is_success": self._simulator.solved.item()}
        observation = self._simulator.states[0].copy()
        return observation, rewards.item(), terminated.item(), truncated.item(), info

    def action_masks(self) -> np.ndarray:
        """Return the mask of legal actions. `MaskablePPO` calls this method."""
        return self._simulator.masks[0].copy()

    def render(self) -> Any:
        if not self._has_reset:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        return self.show_observation(self._simulator.states[0])

    def show_observation(self, observation: np.ndarray) -> Any:
        """Render `observation` as `render` does the current state."""
        frame = self.render_frame(observation)
        if self.render_mode != "human":
            return frame
        from logic_envs.core import window

        self._has_window = True
        window.show_frame(frame, self.task.vocabulary.name, 1 / self.metadata["render_fps"])
        return None

    def render_frame(self, observation: np.ndarray) -> Any:
        """Return `observation` as text or pixels, depending on `render_mode`."""
        if self.render_mode is None:
            gym.logger.warn("Nothing to render: make the env with a render_mode.")
            return None
        if self.render_mode == "ansi":
            return self.task.view.text(observation)
        from logic_envs.core.drawing import draw_shapes

        return draw_shapes(self.task.view.shapes(observation))

    def close(self) -> None:
        if self._has_window:
            from logic_envs.core import window

            window.close()

    def _validate_action(self, action: Any) -> int:
        try:
            # `operator.index` accepts NumPy integers and 0-d arrays, and rejects floats.
            index = operator.index(action)
        except TypeError:
            index = -1
        if isinstance(action, bool) or not 0 <= index < self._action_count:
            raise ValueError(
                f"action must be an integer from 0 to {self._action_count - 1}, got {action!r}."
            )
        return index

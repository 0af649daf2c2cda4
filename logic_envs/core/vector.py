"""The Gymnasium vector adapter: a simulator with a row per env."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space

from logic_envs.core.env import RESET_NEEDED_MESSAGE, LogicEnv
from logic_envs.core.options import check_actions, check_integer, is_integer
from logic_envs.core.simulator import Simulator
from logic_envs.core.task import WAIT

MAX_ENVS = 2**20
STEP_LIMIT_MESSAGE = "max_episode_steps is not supported: size determines the step limit."

# Gymnasium 0.29 resets a finished env in the same step, and 1.x in the next step.
RESETS_IN_SAME_STEP = gym.__version__.startswith("0.")

if TYPE_CHECKING:
    # The two base classes disagree on their signatures.
    VectorEnv = object
elif RESETS_IN_SAME_STEP:
    from gymnasium.experimental.vector import VectorEnv
else:
    from gymnasium.vector import VectorEnv


class LogicVectorEnv(VectorEnv):
    """Copies of the subclass's `single_env`, stepped as one batch.

    After `reset(seed=s)`, row i runs exactly like a single env seeded with s + i.

    Args:
        num_envs: The number of rows.
        max_episode_steps: `make_vec` passes it. It must be None: the task sets the limit.
        settings: The arguments of the single env.
    """

    single_env: type[LogicEnv]
    spec: Any = None

    def __init__(self, num_envs: int = 1, max_episode_steps: None = None, **settings: Any) -> None:
        if max_episode_steps is not None:
            raise ValueError(STEP_LIMIT_MESSAGE)
        if settings.get("render_mode") == "human":
            raise ValueError(
                "A vector env's render_mode must be 'rgb_array' or 'ansi', not 'human'."
            )
        self.num_envs = check_integer("num_envs", num_envs, 1, MAX_ENVS)
        self._single = single = self.single_env(**settings)
        self.setup, self.task, self.render_mode = single.setup, single.task, single.render_mode
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, self.num_envs)
        self.action_space = batch_space(single.action_space, self.num_envs)
        self.metadata = {**single.metadata, "render_modes": ["rgb_array", "ansi"]}
        if modes := getattr(gym.vector, "AutoresetMode", None):
            self.metadata["autoreset_mode"] = modes.NEXT_STEP
        self._simulator = Simulator(self.setup, np.random.default_rng().spawn(self.num_envs))
        self._finished = np.zeros(self.num_envs, dtype=bool)
        self._has_reset = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset every row, or the rows that `options["reset_mask"]` selects.

        An instance in `options` is used for all of those rows.
        """
        self._check_settings_forwarded()
        instance, seeds = dict(options or {}), self._expand_seed(seed)
        reset_mask = self._parse_reset_mask(instance.pop("reset_mask", None))
        if is_integer(seed):
            super().reset(seed=seeds[0])  # type: ignore[misc]
        for row, row_seed in enumerate(seeds):
            if row_seed is not None and reset_mask[row]:
                self._simulator.generators[row] = seeding.np_random(row_seed)[0]
        self._simulator.reset(reset_mask.nonzero()[0], instance)
        self._finished[reset_mask] = False
        self._has_reset = True
        return self._simulator.states.copy(), self._make_mask_info() | {"_action_mask": reset_mask}

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self._check_has_reset()
        actions = check_actions(actions, *self._simulator.masks.shape)
        step = self._step_then_reset if RESETS_IN_SAME_STEP else self._step_or_reset
        rewards, terminated, truncated, info = step(actions)
        info |= self._make_mask_info()
        return self._simulator.states.copy(), rewards, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Return the `[num_envs, actions]` mask of legal actions."""
        return self._simulator.masks.copy()

    def render(self) -> Any:
        """Return a tuple with one frame per row."""
        self._check_has_reset()
        return tuple(self._single.render_frame(state) for state in self._simulator.states)

    def _step_or_reset(self, actions: np.ndarray) -> tuple[Any, Any, Any, dict[str, Any]]:
        simulator, finished_rows = self._simulator, self._finished.nonzero()[0]
        actions[finished_rows] = WAIT
        rewards, terminated, truncated = simulator.step(actions)
        if len(finished_rows):
            simulator.reset(finished_rows)
            rewards[finished_rows], terminated[finished_rows], truncated[finished_rows] = (
                0,
                False,
                False,
            )
        info = {"is_success": simulator.solved.copy(), "_is_success": ~self._finished}
        self._finished = terminated | truncated
        return rewards, terminated, truncated, info

    def _step_then_reset(self, actions: np.ndarray) -> tuple[Any, Any, Any, dict[str, Any]]:
        simulator = self._simulator
        rewards, terminated, truncated = simulator.step(actions)
        finished = terminated | truncated
        info = {"is_success": simulator.solved & ~finished, "_is_success": ~finished}
        if len(rows := finished.nonzero()[0]):
            observations, infos = np.full((2, self.num_envs), None)
            final_values = (
                simulator.states[rows],
                simulator.masks[rows],
                simulator.solved[rows].tolist(),
            )
            for row, state, mask, solved in zip(rows.tolist(), *final_values, strict=True):
                observations[row], infos[row] = state, {"action_mask": mask, "is_success": solved}
            info |= {"final_observation": observations, "_final_observation": finished}
            info |= {"final_info": infos, "_final_info": finished.copy()}
            simulator.reset(rows)
        return rewards, terminated, truncated, info

    def _make_mask_info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks(), "_action_mask": np.ones(self.num_envs, bool)}

    def _parse_reset_mask(self, mask: Any) -> np.ndarray:
        if mask is None:
            return np.ones(self.num_envs, dtype=bool)
        self._check_has_reset()
        reset_mask = np.array(mask)
        if reset_mask.dtype != bool or reset_mask.shape != (self.num_envs,) or not reset_mask.any():
            raise ValueError(
                f"reset_mask must be {self.num_envs} booleans, at least one true, got {mask!r}."
            )
        return reset_mask

    def _expand_seed(self, seed: Any) -> Sequence[int | None]:
        if seed is None:
            return ()
        if is_integer(seed):
            return range(seed, seed + self.num_envs)
        if np.shape(seed) != (self.num_envs,):
            raise ValueError(f"seed must be an integer or a list of {self.num_envs}, got {seed!r}.")
        return np.asarray(seed).tolist()

    def _check_has_reset(self) -> None:
        if not self._has_reset:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)

    def _check_settings_forwarded(self) -> None:
        """Detect env arguments that Gymnasium 0.29's `make_vec` stores in the spec but drops."""
        if RESETS_IN_SAME_STEP and self.spec is not None and self.spec.kwargs:
            raise ValueError(
                f"Gymnasium {gym.__version__} does not pass arguments to a custom vector env: "
                f"write make_vec(..., vector_kwargs={self.spec.kwargs})."
            )

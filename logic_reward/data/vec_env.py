"""The `logic_envs` simulator as a Stable-Baselines3 `VecEnv`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from logic_envs.core.options import check_actions, check_integer
from logic_envs.core.simulator import Simulator, get_setup
from logic_envs.core.vector import MAX_ENVS, STEP_LIMIT_MESSAGE


class LogicVecEnv(VecEnv):
    """Steps many copies of one `logic_envs` env as a batch.

    With seed s, the env at index i behaves exactly like a single env with seed s + i.

    Args:
        env: The env whose settings are copied, or its id. Its wrappers are not copied.
        num_envs: The number of envs.
        seed: The seed of the first reset.
        settings: Keyword arguments for `gym.make`, if `env` is an id.
    """

    def __init__(
        self, env: gym.Env | str, num_envs: int = 8, *, seed: int | None = None, **settings: Any
    ) -> None:
        if settings and not isinstance(env, str):
            raise TypeError(f"{list(settings)} can only be passed with an env id, not an env.")
        if settings.get("max_episode_steps") is not None:
            raise ValueError(STEP_LIMIT_MESSAGE)
        env = gym.make(env, **settings) if isinstance(env, str) else env
        count = check_integer("num_envs", num_envs, 1, MAX_ENVS)
        self._simulator = Simulator(get_setup(env), np.random.default_rng().spawn(count))
        self._template_env: Any = env.unwrapped
        self._started = False
        super().__init__(
            count, self._template_env.observation_space, self._template_env.action_space
        )
        if seed is not None:
            self.seed(seed)

    def reset(self) -> np.ndarray:
        for row, seed in enumerate(self._seeds):
            if seed is not None:
                self._simulator.generators[row] = np.random.default_rng(seed)
        has_options = np.array([bool(options) for options in self._options])
        for row in np.flatnonzero(has_options).tolist():
            self._simulator.reset(np.array([row]), self._options[row])
        if not has_options.all():
            self._simulator.reset(np.flatnonzero(~has_options))
        self._reset_seeds()
        self._reset_options()
        self._started = True
        self.reset_infos = [{"action_mask": mask} for mask in self.action_masks()]
        return self._simulator.states.copy()

    def step_async(self, actions: np.ndarray) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("Call reset() before step().")
        self._actions = check_actions(actions, *self._simulator.masks.shape)

    def step_wait(self) -> VecEnvStepReturn:
        simulator = self._simulator
        rewards, terminated, truncated = simulator.step(self._actions)
        flags = zip(self.action_masks(), simulator.solved.tolist(), truncated.tolist(), strict=True)
        infos = [
            {"action_mask": mask, "is_success": solved, "TimeLimit.truncated": is_truncated}
            for mask, solved, is_truncated in flags
        ]
        dones = terminated | truncated
        if len(finished := np.flatnonzero(dones)):
            final_states = simulator.states[finished]
            simulator.reset(finished)
            for row, state in zip(finished.tolist(), final_states, strict=True):
                infos[row]["terminal_observation"] = state
                self.reset_infos[row] = {"action_mask": simulator.masks[row].copy()}
        return simulator.states.copy(), rewards.astype(np.float32), dones, infos

    def action_masks(self) -> np.ndarray:
        """Return the mask of legal actions, with shape `[num_envs, actions]`."""
        return self._simulator.masks.copy()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [self._template_env.render_frame(state) for state in self._simulator.states]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._template_env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"Cannot set {attr_name}: the settings are fixed at construction.")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        rows = list(self._get_indices(indices))
        if method_name == "action_masks":
            return list(self._simulator.masks[rows])
        if method_name == "render":
            return [
                self._template_env.show_observation(state) for state in self._simulator.states[rows]
            ]
        raise AttributeError(f"LogicVecEnv holds no env objects, so it cannot call {method_name}.")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        self._template_env.close()

"""The policy's training env, which substitutes the learned reward and records transitions."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from logic_reward.data.spaces import restore_batch
from logic_reward.data.trajectories.reader import TRUNCATED_KEY
from logic_reward.data.trajectories.rollouts import get_next_observations


class Transitions(NamedTuple):
    """N transitions, with the env's own actions."""

    states: np.ndarray
    actions: np.ndarray
    successors: np.ndarray
    terminated: np.ndarray


class LearnedReward(VecEnvWrapper):
    """Replaces the env's reward by a learned one, in one batch per step.

    Args:
        venv: The env to wrap.
        compute_rewards: A function of the fields of `Transitions`, or None for the env's reward.
        capacity: The number of recent transitions to keep.
    """

    def __init__(
        self, venv: VecEnv, compute_rewards: Callable[..., np.ndarray] | None, capacity: int
    ) -> None:
        super().__init__(venv)
        self._compute_rewards = compute_rewards
        self._steps: deque[Transitions] = deque(maxlen=-(-capacity // venv.num_envs))
        self.episode_lengths: list[int] = []
        """The lengths of the episodes that ended since this list was last cleared."""

    def get_transitions(self) -> Transitions:
        """Return the policy's most recent transitions."""
        if not self._steps:
            raise RuntimeError("The policy has not acted yet. Call train_gen() first.")
        return Transitions(*map(np.concatenate, zip(*self._steps, strict=True)))

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self._observations = restore_batch(self.observation_space, observations).copy()
        self._step_counts = np.zeros(self.num_envs, dtype=int)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        successors = get_next_observations(self, observations, dones, infos)
        terminated = dones.copy()
        terminated[dones] = [not infos[row].get(TRUNCATED_KEY) for row in np.flatnonzero(dones)]
        self._steps.append(Transitions(self._observations, self._actions, successors, terminated))
        if self._compute_rewards is not None:
            for info, reward in zip(infos, rewards.tolist(), strict=True):
                info["original_env_rew"] = reward
            rewards = self._compute_rewards(*self._steps[-1])
        self._observations = restore_batch(self.observation_space, observations).copy()
        self._step_counts += 1
        self.episode_lengths += self._step_counts[dones].tolist()
        self._step_counts[dones] = 0
        return observations, rewards, dones, infos


class SkipZeroGammaBootstrap(BaseCallback):
    """Stops SB3 from evaluating the final state of each truncated episode if γ is 0.

    List this callback last, so that the other callbacks still receive those states.
    """

    def _on_step(self) -> bool:
        if not self.locals["self"].gamma:
            for info in self.locals["infos"]:
                info.pop("terminal_observation", None)
        return True

"""A `VecEnv` wrapper that augments observations with the registers of temporal predicates."""

from __future__ import annotations

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from logic_envs import Vocabulary
from logic_reward.data.action_spaces import build_distribution
from logic_reward.data.memory import MemoryState, augment_batch, augment_space
from logic_reward.data.spaces import restore_batch, split_batch
from logic_reward.data.trajectories.rollouts import get_next_observations
from logic_reward.rules.predicates.temporal import list_temporal


def augment_env(venv: VecEnv, vocabulary: Vocabulary) -> VecEnv:
    """Return an env whose observations `vocabulary` can read: `venv`, unless it needs memory."""
    return VecMemory(venv, vocabulary) if list_temporal(vocabulary) else venv


class VecMemory(VecEnvWrapper):
    """Tracks the temporal predicates of `vocabulary` in each env of `venv`."""

    def __init__(self, venv: VecEnv, vocabulary: Vocabulary) -> None:
        super().__init__(venv, augment_space(venv.observation_space, vocabulary))
        self._vocabulary, self._labels = vocabulary, list_temporal(vocabulary)
        self._distribution = build_distribution(venv.action_space)
        self._state = MemoryState.create_initial(venv.num_envs, len(self._labels))

    def reset(self) -> Any:
        return self._advance_state(self.venv.reset(), np.ones(self.num_envs, bool))

    def step_async(self, actions: np.ndarray) -> None:
        self._state = self._state.record_actions(self._distribution.encode_actions(actions))
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        if dones.any():
            _, final = self._read_batch(
                self._state, get_next_observations(self.venv, observations, dones, infos)
            )
            infos = list(infos)
            for row in np.flatnonzero(dones).tolist():
                terminal = split_batch(self.observation_space, final[row])
                infos[row] = {**infos[row], "terminal_observation": terminal}
        return self._advance_state(observations, dones), rewards, dones, infos

    def _advance_state(self, observations: Any, episode_start: np.ndarray) -> Any:
        batch = restore_batch(self.venv.observation_space, observations)
        self._state, augmented = self._read_batch(self._state.reset_rows(episode_start), batch)
        return split_batch(self.observation_space, augmented)

    def _read_batch(self, state: MemoryState, batch: np.ndarray) -> tuple[MemoryState, np.ndarray]:
        state = state.read_facts(self._labels, self._vocabulary.facts(batch))
        return state, augment_batch(batch, state.registers)

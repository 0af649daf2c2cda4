"""Run linear rules in the env, and measure their distance from the expert. No reward is read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from logic_reward.data.action_spaces import decode_actions
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.envs import AnyEnv, vectorize_env
from logic_reward.data.portable_env import PortableEnv
from logic_reward.data.spaces import restore_batch
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.data.trajectories.rollouts import collect_first_episodes
from logic_reward.deadline import is_past_deadline
from logic_reward.parallel import map_in_parallel
from logic_reward.rules.predicates.columns import Column
from logic_reward.search.linear.config import LINEAR
from logic_reward.search.linear.features import FeatureMap
from logic_reward.search.linear.model import LinearRules
from logic_reward.selection.episode_distance import EpisodeDistance

_ENV_COUNT = 8


class LinearRollouts:
    """Runs episodes of linear rules, in this process or in joblib's workers."""

    def __init__(
        self,
        env: AnyEnv,
        demonstrations: DecisionDataset,
        columns: Sequence[Column],
        features: FeatureMap,
    ) -> None:
        self._env, self._features = PortableEnv(env), features
        self._distance = EpisodeDistance(demonstrations, columns)
        self._mean_length = len(demonstrations) / len(np.unique(demonstrations.episode))

    def run_episodes(self, rules: LinearRules, seed: int) -> list[Trajectory]:
        venv, distribution = self._venv, rules.distribution

        def select_actions(observations: object) -> np.ndarray:
            states = restore_batch(venv.observation_space, observations)
            scores = rules.compute_scores(self._features.read_features(states))
            return decode_actions(venv.action_space, distribution, distribution.mode(scores))

        return collect_first_episodes(venv, select_actions, self._distance.horizon, seed)

    def compute_distances(
        self, candidates: Sequence[LinearRules], rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        """Return one round's `[candidates, episodes]` distances, all from the same states."""
        episode_count = min(LINEAR.round_episodes, LINEAR.round_steps / self._mean_length)
        batch_count = max(1, round(episode_count / len(candidates) / self._venv.num_envs))
        seeds = rng.integers(2**30, size=batch_count).tolist()

        def measure_candidate(rules: LinearRules) -> list[float]:
            if is_past_deadline():
                return [np.inf] * batch_count * self._venv.num_envs
            episodes = (episode for seed in seeds for episode in self.run_episodes(rules, seed))
            return list(map(self._distance.compute_distance, episodes))

        n_jobs = self._env.limit_jobs(n_jobs)
        return np.array(map_in_parallel(measure_candidate, candidates, n_jobs, share_time=False))

    @cached_property
    def _venv(self) -> VecEnv:
        return vectorize_env(self._env.env, _ENV_COUNT)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_venv"}

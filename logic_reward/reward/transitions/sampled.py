"""A tabular model whose counts are completed by exploring the user's env."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from logic_envs import Vocabulary
from logic_envs.core.state_space import TooManyStatesError
from logic_reward.data.env_copies import EnvCopyError
from logic_reward.data.envs import AnyEnv
from logic_reward.data.spaces import restore_batch
from logic_reward.data.trajectories.preparation import read_env_decisions
from logic_reward.data.trajectories.rollouts import collect_rollouts
from logic_reward.reward.config import CONFIG
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.tabular import MIN_PROBABILITY, TabularModel, TransitionCounts

# A small first round detects an env with too many states, and suffices for a small one.
_BUDGET_SHARES = (0.05, 0.25, 0.7)
_EXPLORATION_DISCOUNT = 0.95
_MIN_DETERMINISTIC_COUNT = 5


def sample_transitions(batch: TransitionBatch, env: AnyEnv) -> TabularModel | None:
    """Count the observed and the sampled transitions together.

    Return None if `env` cannot be stepped, or the samples make the held-out transitions
    significantly less likely, as they do if the env has other dynamics.

    Raises:
        TooManyStatesError: If the env's states do not recur.
    """
    vocabulary, groups = batch.decisions.vocabulary, [batch.group]
    explorer = _Explorer(env, vocabulary, batch.seed)
    for index, share in enumerate(_BUDGET_SHARES):
        step_count, seed = int(share * CONFIG.sampled_step_count), batch.seed // 4 + index * 2**30
        try:
            episodes = collect_rollouts(env, explorer, step_count, seed)
        except (EnvCopyError, NotImplementedError):
            return None
        groups += read_env_decisions(env, episodes, vocabulary).batches
        if len({group.facts.observations.shape[1:] for group in groups}) > 1:
            return None
        counts = TransitionCounts.from_batches(groups)
        if _has_sufficient_counts(counts):
            break
    if not counts.has_recurring_pairs:
        raise TooManyStatesError("The env's states do not recur.")
    rows = np.flatnonzero(batch.held_out & batch.group.has_successor)
    is_observed, is_training = np.arange(len(counts.taken)) < len(batch), counts.is_counted.copy()
    is_training[rows] = False
    without_samples, with_samples = (
        replace(counts, is_counted=mask).compute_log_likelihoods()[: len(batch)]
        for mask in (is_training & is_observed, is_training)
    )
    if batch.has_significant_gain(without_samples - with_samples - CONFIG.sampling_margin, rows):
        return None
    mdp = counts.build_mdp(len(batch), smooth=True, min_probability=MIN_PROBABILITY)
    sampled_count = len(counts.taken) - len(batch)
    description = f"{sampled_count:,} sampled steps, among {len(mdp.facts):,} states"
    return TabularModel(batch, mdp, description, is_complete=True)


def _has_sufficient_counts(counts: TransitionCounts) -> bool:
    pair_counts = np.bincount(counts.taken, minlength=len(counts.legal.state))
    outcomes = sparse.csr_array((np.ones(len(counts.taken)), (counts.taken, counts.successors)))
    is_deterministic = outcomes.nnz == len(pair_counts)
    min_count = _MIN_DETERMINISTIC_COUNT if is_deterministic else CONFIG.sufficient_pair_count
    return bool(pair_counts.min() >= min_count)


class _Explorer:
    """An actor that seeks rare pairs, by optimistic Q-learning on the reward 1 / sqrt(count).

    Random actions would seldom reach the states that lie behind a terminal hazard.
    """

    def __init__(self, env: AnyEnv, vocabulary: Vocabulary, seed: int) -> None:
        self._space, self._vocabulary = env.observation_space, vocabulary
        self._rng = np.random.default_rng(seed)
        self._tables: dict[bytes, np.ndarray] = {}
        """For each state, the `[2, actions]` values and counts."""
        self._previous: dict[int, tuple[np.ndarray, int]] = {}

    def __call__(self, observations: Any) -> np.ndarray:
        batch = restore_batch(self._space, observations)
        legal, actions = self._vocabulary.facts(batch).legal, []
        noise = self._rng.random(legal.shape)
        for row in range(len(batch)):
            if (table := self._tables.get(key := batch[row : row + 1].tobytes())) is None:
                values = np.where(legal[row], 1 / (1 - _EXPLORATION_DISCOUNT) + noise[row], -np.inf)
                table = self._tables[key] = np.array([values, np.zeros(len(values))])
            action = int(table[0].argmax())
            if row in self._previous:
                previous, taken = self._previous[row]
                bonus = (1 + previous[1, taken]) ** -0.5
                previous[0, taken] = bonus + _EXPLORATION_DISCOUNT * table[0, action]
            table[1, action] += 1
            self._previous[row] = table, action
            actions.append(action)
        return np.array(actions)

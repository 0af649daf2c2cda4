"""Centring of a reward, for policies with a nonzero discount factor."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from imitation.rewards.reward_nets import PredictProcessedWrapper, RewardNet
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm

from logic_envs import Facts
from logic_envs.core.options import check_integer

_ACTION_SAMPLE_COUNT = 8


def compute_advantages(
    predict_rewards: Callable[[np.ndarray, np.ndarray], np.ndarray],
    algorithm: BaseAlgorithm,
    facts: Facts,
    actions: np.ndarray,
) -> np.ndarray:
    """Standardise each action's reward among other actions that the policy samples in its state.

    The result has mean 0 under the policy in every state, so every state has value 0. No discount
    factor then favours ending an episode, prolonging it, or visiting particular states. It is
    also bounded, however large the rules' scores are.

    Args:
        predict_rewards: Maps batches of states and actions to rewards.
        algorithm: The algorithm that has just selected `actions`.
        facts: The N states.
        actions: The N actions.
    """
    rows = np.tile(np.arange(len(facts)), _ACTION_SAMPLE_COUNT)
    # Wrappers may have transformed the policy's observations.
    seen: Any = algorithm._last_obs
    repeated = {key: seen[key][rows] for key in seen} if isinstance(seen, dict) else seen[rows]
    masks: Any = {"action_masks": facts.legal[rows]} if isinstance(algorithm, MaskablePPO) else {}
    sampled = algorithm.predict(repeated, **masks)[0]
    rewards = predict_rewards(
        np.concatenate([facts.observations, facts.observations[rows]]),
        np.concatenate([actions, sampled.reshape(-1, *actions.shape[1:])]),
    ).reshape(-1, len(facts))
    # The 1 keeps the advantages of nearly tied actions small.
    return (rewards[0] - rewards.mean(axis=0)) / np.sqrt(rewards.var(axis=0) + 1)


class CenteredRewardNet(PredictProcessedWrapper):
    """Subtracts a running mean from the policy's reward. The discriminator is not affected.

    With γ near 1, a reward that is never positive teaches a policy to end episodes early. A
    `LogicRewardNet` prevents that itself under SB3's algorithms; other loops can use this wrapper.

    Args:
        base: The reward net to wrap.
        horizon: The approximate number of recent rewards that the mean covers.
    """

    def __init__(self, base: RewardNet, horizon: int = 2048) -> None:
        super().__init__(base)
        self._horizon = check_integer("horizon", horizon, 1, sys.maxsize)
        self._count, self._mean = 0, 0.0

    def predict_processed(
        self, state: Any, action: np.ndarray, next_state: Any, done: np.ndarray, **kwargs: Any
    ) -> np.ndarray:
        rewards = self.base.predict_processed(state, action, next_state, done, **kwargs)
        if kwargs.get("update_stats", True):
            self._count = max(min(self._count + len(rewards), self._horizon), len(rewards))
            self._mean += float((rewards - self._mean).sum()) / self._count
        return rewards - self._mean

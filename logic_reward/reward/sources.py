"""Adapters for a trained expert policy: an SB3 policy, a reward net or a function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from imitation.rewards.reward_nets import RewardNet
from imitation.util.networks import evaluating
from stable_baselines3.common.base_class import BaseAlgorithm

from logic_envs import Facts
from logic_reward.data.spaces import convert_to_dict
from logic_reward.nets.tensors import to_numpy
from logic_reward.reward.anchor import get_function_input
from logic_reward.reward.mlp import compute_pattern_inputs, fit_regressor
from logic_reward.reward.policy import Policy
from logic_reward.reward.transition_batch import Choices, TransitionBatch
from logic_reward.rules.distributions import Categorical


@dataclass(frozen=True, eq=False)
class SourcePolicy(Policy):
    """The softmax of a source's `[N, actions]` logits over the legal actions."""

    compute_logits: Callable[[Facts], Any]
    is_fitted = False

    def compute_log_policy(self, facts: Facts) -> np.ndarray:
        """Return `[N, actions]` log-probabilities, with -inf for illegal actions."""
        with torch.no_grad():
            logits = np.asarray(self.compute_logits(facts), dtype=float)
        if logits.shape != facts.legal.shape:
            raise ValueError(
                f"The source must give a logit per state and action, shape {facts.legal.shape}; "
                f"it gave shape {logits.shape}."
            )
        if not np.isfinite(logits[facts.legal]).all():
            raise ValueError(
                "The source gives a legal action probability 0, which no finite reward explains."
            )
        return Categorical().compute_log_probabilities(np.where(facts.legal, logits, -np.inf))

    def compute_log_probabilities(
        self, choices: Choices, anchor_schema: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        table = self.compute_log_policy(choices.facts)
        rows, anchors = np.arange(len(table)), np.take(choices.facts.layout.starts, anchor_schema)
        return table[rows, choices.actions], table[rows, anchors]

    def refit_weights(self, batch: TransitionBatch, sample_weight: np.ndarray) -> SourcePolicy:
        return self

    def resample_actions(self, batch: TransitionBatch) -> TransitionBatch:
        """Return the observed states with this policy's actions, whose successors are unknown."""
        rng, unknown = np.random.default_rng(batch.seed), np.zeros(len(batch), dtype=bool)
        actions = Categorical().sample(self.compute_log_policy(batch.group.facts), rng)
        return replace(batch, group=replace(batch.group, actions=actions, has_successor=unknown))


def make_source_policy(source: Any, batch: TransitionBatch) -> SourcePolicy:
    """Adapt any supported `source`, or raise `TypeError`."""
    if isinstance(source, RewardNet):
        return SourcePolicy(_make_reward_logit_function(source, batch))
    policy = getattr(source, "policy", source)
    if hasattr(policy, "get_distribution"):
        return SourcePolicy(partial(_compute_policy_logits, source, policy))
    if callable(source) and not isinstance(source, torch.nn.Module):
        return SourcePolicy(lambda facts: source(get_function_input(facts)))
    raise TypeError(
        "source must be an imitation RewardNet, an SB3 actor-critic policy or its algorithm, or a "
        f"function from observations to log-probabilities; got a {type(source).__name__}."
    )


def _compute_policy_logits(source: Any, policy: Any, facts: Facts) -> np.ndarray:
    observations = convert_to_dict(facts.observations)
    if isinstance(source, BaseAlgorithm) and (normalizer := source.get_vec_normalize_env()):
        observations = normalizer.normalize_obs(observations)
    # Training mode would apply dropout and update running statistics.
    with evaluating(policy):
        distribution = policy.get_distribution(policy.obs_to_tensor(observations)[0])
    return to_numpy(distribution.distribution.logits)


def _make_reward_logit_function(
    net: RewardNet, batch: TransitionBatch
) -> Callable[[Facts], np.ndarray]:
    """Use the net as logits, since at AIRL's optimum the mean of f(s, a, s') is log π(a|s)."""
    group = batch.group

    def predict_rewards(
        facts: Facts, actions: np.ndarray, successors: Facts, done: np.ndarray
    ) -> np.ndarray:
        states = convert_to_dict(facts.observations)
        return net.predict(states, actions, convert_to_dict(successors.observations), done)

    def predict_without_successor(facts: Facts, actions: np.ndarray) -> np.ndarray:
        return predict_rewards(facts, actions, facts, np.zeros(len(facts), dtype=bool))

    observed = predict_rewards(group.facts, group.actions, group.successors, group.terminated)
    score_actions = predict_without_successor
    if not np.allclose(observed, predict_without_successor(group.facts, group.actions), atol=1e-6):
        # A shaped net reads the successor, which is known only for the observed actions.
        inputs = compute_pattern_inputs(batch.choices.sets.patterns)[batch.choices.sets.chosen]
        network = fit_regressor(inputs, observed.astype(float), batch.held_out)

        def score_actions(facts: Facts, actions: np.ndarray) -> np.ndarray:
            choice_sets = Choices(facts, actions).sets
            return network.predict(compute_pattern_inputs(choice_sets.patterns))[
                choice_sets.chosen, 0
            ]

    def compute_logits(facts: Facts) -> np.ndarray:
        table = np.zeros(facts.legal.shape)
        for action in np.flatnonzero(facts.legal.any(axis=0)):
            rows = np.flatnonzero(facts.legal[:, action])
            table[rows, action] = score_actions(facts.take(rows), np.full(len(rows), action))
        return table

    return compute_logits

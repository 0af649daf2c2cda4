"""Action probabilities and regret of any supported SB3 policy, and distillation into ours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from imitation.util.networks import evaluating
from sb3_contrib.common.maskable.distributions import (
    MaskableCategorical,
    MaskableCategoricalDistribution,
)
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy

from logic_envs import Facts
from logic_reward.data.action_spaces import build_distribution
from logic_reward.data.spaces import convert_to_dict
from logic_reward.nets.distributions import read_sb3_distribution
from logic_reward.nets.policy import LogicPolicy, compute_greedy_scores
from logic_reward.rules.distributions import Categorical, Gaussian, OutputDistribution
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.tree import Tree

DISTILLED_STATE_COUNT = 1024
_DISTILLATION_STEPS, _DISTILLATION_LEARNING_RATE = 50, 0.02


class _UnvalidatedMaskedDistribution(MaskableCategoricalDistribution):
    """Skips sb3-contrib 2.2's simplex check, which rounding fails at a few hundred actions."""

    def proba_distribution(self, action_logits: torch.Tensor) -> Any:
        logits = action_logits.view(-1, self.action_dim)
        self.distribution = MaskableCategorical(logits=logits, validate_args=False)
        return self


def prepare_policy(policy: BasePolicy) -> None:
    """Check that `policy` is memoryless and can act in its space, and make it trainable."""
    is_recurrent = isinstance(policy, RecurrentActorCriticPolicy)
    if is_recurrent or not isinstance(policy, ActorCriticPolicy | MaskableActorCriticPolicy):
        raise TypeError(
            "LogicAIRL needs a policy that gives action probabilities from one observation, such "
            f"as PPO's or MaskablePPO's, not a {type(policy).__name__}."
        )
    space = policy.action_space
    if isinstance(policy, LogicPolicy):
        policy.rules = None
    elif np.any(getattr(space, "start", 0)):
        raise ValueError(f"SB3's policies assume start=0, got {space}. Use a LogicPolicy.")
    elif isinstance(policy, MaskableActorCriticPolicy) and not isinstance(space, spaces.Discrete):
        raise ValueError(f"MaskablePPO needs a Discrete action space here, got {space}. Use PPO.")
    if isinstance(policy.action_dist, MaskableCategoricalDistribution):
        policy.action_dist = _UnvalidatedMaskedDistribution(policy.action_dist.action_dim)


def distill_rules(policy: LogicPolicy, tree: Tree, states: Facts) -> None:
    """Clone the tree's top-scoring actions in `states`, which is faster than PPO."""
    scores, distribution = compute_greedy_scores(tree, states), tree.distribution
    actions = scores
    if not isinstance(distribution, Gaussian):
        actions = distribution.sample(scores, np.random.default_rng(0))
    # PPO needs the initial exploration noise.
    parameters = [value for name, value in policy.named_parameters() if name != "log_std"]
    # Without a short memory of squared gradients, the steps shrink as the softmax saturates.
    optimiser = torch.optim.Adam(parameters, _DISTILLATION_LEARNING_RATE, betas=(0.8, 0.9))
    for _ in range(_DISTILLATION_STEPS):
        optimiser.zero_grad()
        (-policy.evaluate_choices(states, actions)[1].mean()).backward()
        optimiser.step()


@torch.no_grad()
def predict_distribution(policy: Any, facts: Facts) -> tuple[OutputDistribution, np.ndarray]:
    """Return the policy's distribution, and its `[N, outputs]` scores."""
    if isinstance(policy, LogicPolicy):
        source = policy.build_distribution(policy.vocabulary.facts(facts.observations))
    else:
        masks = (
            {"action_masks": facts.legal} if isinstance(policy, MaskableActorCriticPolicy) else {}
        )
        observations, _ = policy.obs_to_tensor(convert_to_dict(facts.observations))
        # SB3 leaves the policy in training mode, which applies dropout and updates statistics.
        with evaluating(policy):
            source = policy.get_distribution(observations, **masks)
    return read_sb3_distribution(build_distribution(policy.action_space), source)


def compute_regret(policy: BasePolicy, tree: Tree, states: Iterable[Facts]) -> float:
    """Return the mean gap, capped at 1, between the tree's top score and the policy's action's.

    In a `Box`, the gap is the squared distance between the means, in half widths.
    """
    regrets, template = [], build_distribution(policy.action_space)
    for batch in states:
        has_legal_action = batch.legal_counts > 0
        facts = batch if has_legal_action.all() else batch.take(has_legal_action)
        policy_scores = predict_distribution(policy, facts)[1]
        regrets.append(_compute_gaps(template, score_actions(tree, facts), policy_scores))
    return float(np.concatenate(regrets).mean())


def _compute_gaps(
    distribution: OutputDistribution, scores: np.ndarray, policy_scores: np.ndarray
) -> np.ndarray:
    """Return the `[N, components]` gaps of `compute_regret`."""
    if isinstance(distribution, Gaussian):
        errors = (distribution.mode(scores) - distribution.mode(policy_scores)) / distribution.std
        return np.minimum(errors**2, 1)
    if not isinstance(distribution, Categorical):
        error_probabilities = distribution.compute_gradient(
            policy_scores, distribution.mode(scores)
        )
        return np.abs(error_probabilities) * np.minimum(np.abs(scores), 1)
    probabilities = distribution.compute_probabilities(policy_scores)
    gaps = (
        probabilities[:, group]
        * np.minimum(scores[:, group].max(1, keepdims=True) - scores[:, group], 1)
        for group in distribution.groups
    )
    return np.column_stack([gap.sum(axis=1) for gap in gaps])

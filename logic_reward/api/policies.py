"""Create a model's policy or reward net for an env. Torch is imported only when needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gymnasium import Space

from logic_reward.api.memory_policy import MemoryPolicy
from logic_reward.api.model.base import Model
from logic_reward.api.policy_weights import select_policy_weights
from logic_reward.api.rule_policy import RulePolicy
from logic_reward.data.memory import augment_space
from logic_reward.data.signature import check_signature
from logic_reward.rules.predicates.temporal import check_memoryless, list_temporal

if TYPE_CHECKING:
    from logic_reward.data.envs import AnyEnv
    from logic_reward.nets.reward_net import LogicRewardNet


def make_policy(model: Model, env: AnyEnv, kind: str, strategy: int) -> Any:
    """Implement `Model.policy`."""
    if kind not in ("ppo", "rules"):
        raise ValueError(f"kind must be 'ppo' or 'rules', not {kind!r}.")
    check_signature(model.spaces, env, model.vocabulary)
    space, vocabulary = env.observation_space, model.vocabulary
    if not list_temporal(vocabulary):
        return _build_policy(model, space, env.action_space, kind, strategy)
    augmented_space = augment_space(space, vocabulary)
    policy = _build_policy(model, augmented_space, env.action_space, kind, strategy)
    return MemoryPolicy(policy, model.tree(strategy), vocabulary, space)


def _build_policy(
    model: Model, observation_space: Space, action_space: Space, kind: str, strategy: int
) -> Any:
    tree, weights = model.tree(strategy), select_policy_weights(model.policy_weights, strategy)
    if kind == "rules":
        return RulePolicy(tree, model.vocabulary, observation_space, action_space)
    if not weights:
        raise ValueError(
            "This model has no trained policy for these rules; changing the rules discards it. "
            "Use kind='rules' (--kind rules), or fit again with the rules pinned."
        )
    import torch

    from logic_reward.nets.policy import LogicPolicy
    from logic_reward.nets.tensors import load_weights

    # The initial weights are overwritten, so sampling them must not advance the caller's RNG.
    with torch.random.fork_rng(devices=[]):
        policy = LogicPolicy(
            observation_space, action_space, lambda _: 0.0, vocabulary=model.vocabulary
        )
    load_weights(policy, weights)
    # Models saved by 0.3.0 and earlier lack this key, and keep their network's predictions.
    if model.about.get("policy_follows_rules"):
        policy.rules = tree
    return policy


def make_reward_net(model: Model, env: AnyEnv, strategy: int) -> LogicRewardNet:
    """Implement `Model.reward_net`."""
    from logic_reward.nets.reward_net import LogicRewardNet

    check_signature(model.spaces, env, model.vocabulary)
    check_memoryless(model.vocabulary, "reward_net")
    net = LogicRewardNet(env.observation_space, env.action_space, model.vocabulary)
    net.rules, net.probes, net.spaces = model.tree(strategy), model.probes, model.spaces
    return net

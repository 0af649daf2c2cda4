"""Keep the policy weights of all strategies in one mapping."""

from collections.abc import Sequence

from logic_reward.storage.archive import Tensors, add_prefix, select_prefix


def merge_policy_weights(policies: Sequence[Tensors]) -> Tensors:
    """Merge the strategies' policy weights. Keys of strategy i > 0 get the prefix `i/`."""
    first, *others = policies
    merged = dict(first)
    for index, weights in enumerate(others, start=1):
        merged |= add_prefix(str(index), weights)
    return merged


def select_policy_weights(weights: Tensors, strategy: int) -> Tensors:
    """Select one strategy's policy weights from the merged weights."""
    if strategy:
        return select_prefix(str(strategy), weights)
    return {name: tensor for name, tensor in weights.items() if "/" not in name}


def remove_policy_weights(weights: Tensors, strategy: int) -> Tensors:
    """Remove one strategy's policy weights from the merged weights."""
    prefix = str(strategy) if strategy else ""
    return {name: tensor for name, tensor in weights.items() if name.rpartition("/")[0] != prefix}

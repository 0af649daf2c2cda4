"""The size limit for envs in which a policy is trained."""

from typing import Any

from logic_envs.core.options import TooLargeError
from logic_reward.data.action_spaces import count_outputs

# Each rollout step stores a logit for every action.
MAX_TRAINING_ACTIONS = 100_000


def check_trainable(action_space: Any) -> None:
    """Raise `TooLargeError` if the action space is too large for policy training."""
    if (count := count_outputs(action_space)) > MAX_TRAINING_ACTIONS:
        raise TooLargeError(
            f"This env has {count:,} actions, and the limit for training is "
            f"{MAX_TRAINING_ACTIONS:,}. Train at a small size: the rules and the policy then "
            "work at any."
        )

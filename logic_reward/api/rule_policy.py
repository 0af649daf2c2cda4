"""A policy that evaluates the rules directly, without torch."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from logic_envs import Vocabulary
from logic_reward.data.action_spaces import cast_actions
from logic_reward.data.callers import check_calling_env
from logic_reward.data.checker import check_legal_actions
from logic_reward.data.spaces import convert_to_batch
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.tree import Tree


class RulePolicy:
    """Selects the mode of the tree's distribution: the top-scoring legal action, or the mean.

    Ties go to the lowest action index. It is also a policy callable for `imitation`'s rollouts,
    in which it acts deterministically. Without `action_space`, actions have at most one axis.
    """

    def __init__(
        self,
        tree: Tree,
        vocabulary: Vocabulary,
        observation_space: Space,
        action_space: Space | None = None,
    ) -> None:
        self.tree, self.vocabulary = tree, vocabulary
        self.observation_space, self.action_space = observation_space, action_space
        self.rng = np.random.default_rng(0)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """Return `(action, state)` for one observation or a batch, as SB3's policies do.

        With `deterministic=False`, the action is sampled from the tree's distribution.
        """
        check_calling_env()
        batch, is_single = read_observations(self.observation_space, observation)
        facts = self.vocabulary.facts(batch)
        check_legal_actions(facts)
        scores, distribution = score_actions(self.tree, facts), self.tree.distribution
        encoded = (
            distribution.mode(scores) if deterministic else distribution.sample(scores, self.rng)
        )
        actions = distribution.decode_actions(encoded)
        if self.action_space is not None:
            actions = cast_actions(self.action_space, actions)
        return (actions.squeeze(axis=0) if is_single else actions), state

    __call__ = predict


def read_observations(space: Space, observation: Any) -> tuple[np.ndarray, bool]:
    """Return the argument of `predict` as a batch, and whether it was one observation."""
    ends_with_dict = isinstance(space, spaces.Tuple) and isinstance(space[-1], spaces.Dict)
    is_tuple = isinstance(observation, tuple) and not ends_with_dict
    if is_tuple and observation and isinstance(observation[-1], dict):
        raise ValueError(
            "predict takes the observation alone, not the tuple that reset or step returns. "
            "Unpack it: `observation, info = env.reset()`."
        )
    return convert_to_batch(space, observation)

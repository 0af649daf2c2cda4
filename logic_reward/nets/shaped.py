"""Reward rules over states, with a separate shaping network (Fu et al., 2018)."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from imitation.rewards.reward_nets import RewardNet
from imitation.util.networks import RunningNorm, build_mlp
from torch import Tensor

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Schema
from logic_reward.data.callers import find_stock_trainer_arguments
from logic_reward.data.envs import AnyEnv
from logic_reward.data.spaces import check_spaces, wrap_in_batch
from logic_reward.data.trajectories.preparation import Predicates, prepare_inputs
from logic_reward.nets.observations import decode_batch, encode_batch, read_batch
from logic_reward.nets.tensors import to_numpy
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.tree import Tree

OUTPUT_SCALE = 10.0
"""The factor on the trained outputs. Log-odds of states span tens of nats."""

_HIDDEN_SIZES = (64, 64)
_SCHEMA = Schema("reward")


class LogicShapedRewardNet(RewardNet):
    """f(s, s') = g(s) + γ h(s') - h(s), where g is a set of rules and h is a network.

    `LogicAIRL` trains it, and its `reward_test` is g alone. h absorbs the part of f that depends
    on the dynamics, and is 0 after a termination.

    Args:
        observation_space: The env's observation space.
        action_space: The env's action space.
        vocabulary: The predicates and action schemas, which take no arguments.
        seed: The seed of the initial weights of h.
    """

    has_seen_termination: Tensor
    """Whether a training episode has terminated, without which g's intercept is arbitrary."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        vocabulary: Vocabulary,
        *,
        seed: int = 0,
    ) -> None:
        check_spaces(observation_space, action_space)
        if any(schema.arity for schema in vocabulary.schemas):
            raise ValueError(
                f"The actions of {vocabulary.name} take objects, so its reward is not learned "
                "adversarially. Record demonstrations at a size whose states can be listed, such "
                "as 5, and pass them to recover_reward. The reward then applies at any size."
            )
        super().__init__(observation_space, action_space, normalize_images=False)
        self.vocabulary, self.state_vocabulary = vocabulary, copy.copy(vocabulary)
        self.state_vocabulary.schemas = [_SCHEMA]
        self.tree = Tree((), ((_SCHEMA.name, 0.0),))
        """g, as the score of the only action of `state_vocabulary`."""
        self.gamma = 0.0
        """The discount factor, which the trainer sets to its policy's."""
        self.register_buffer("has_seen_termination", torch.tensor(False))
        self.probes: np.ndarray | None = None
        sample = wrap_in_batch(observation_space, copy.deepcopy(observation_space).sample())
        width = encode_batch(observation_space, sample, torch.device("cpu")).numel()
        self.input_statistics = RunningNorm(width)
        with torch.random.fork_rng(devices=()):
            torch.default_generator.manual_seed(seed)
            self.potential = build_mlp(width, _HIDDEN_SIZES, squeeze_output=True)

    @classmethod
    def from_env(
        cls,
        env: AnyEnv,
        demonstrations: Any = None,
        predicates: Predicates = None,
        feature_names: Sequence[str] | None = None,
        *,
        seed: int = 0,
    ) -> LogicShapedRewardNet:
        """Create a net without rules. Derived thresholds come from `demonstrations`, if given."""
        if predicates == "invent":
            raise ValueError("LogicShapedRewardNet does not invent predicates.")
        prepared = prepare_inputs(
            env, demonstrations, predicates, feature_names=feature_names, seed=seed
        )
        net = cls(env.observation_space, env.action_space, prepared.vocabulary, seed=seed)
        net.probes = prepared.probes
        return net

    def compute_state_rewards(self, states: np.ndarray) -> np.ndarray:
        """Return the `[N]` values of g."""
        return score_actions(self.tree, self.state_vocabulary.facts(states))[:, 0]

    def compute_shaping(self, state: Tensor, next_state: Tensor, done: Tensor) -> Tensor:
        """Return the `[N]` values of γ h(s') - h(s), for the tensors of `preprocess`."""
        features = torch.cat([state, next_state]).reshape(2 * len(state), -1)
        statistics = self.input_statistics
        # A feature that was constant in the first batch keeps its own unit.
        scale = statistics.running_var.sqrt().where(statistics.running_var > statistics.eps, 1)
        values = OUTPUT_SCALE * self.potential((features - statistics.running_mean) / scale)
        return self.gamma * (1 - done) * values[len(state) :] - values[: len(state)]

    def forward(self, state: Tensor, action: Any, next_state: Tensor, done: Tensor) -> Tensor:
        rewards = self.compute_state_rewards(decode_batch(self.observation_space, state))
        return state.new_tensor(rewards) + self.compute_shaping(state, next_state, done)

    def preprocess(self, state: Any, action: Any, next_state: Any, done: Any) -> Any:
        """Convert a batch to tensors, except `action`, which is not read."""
        space, device = self.observation_space, self.device
        states, successors = (
            encode_batch(space, read_batch(space, batch), device) for batch in (state, next_state)
        )
        return states, action, successors, states.new_tensor(to_numpy(done))

    @torch.no_grad()
    def predict_th(self, state: Any, action: Any, next_state: Any, done: Any) -> Tensor:
        # The inherited method fails on `Dict` observations.
        return self(*self.preprocess(state, action, next_state, done))

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        if find_stock_trainer_arguments():
            raise TypeError(
                "A stock trainer cannot search for the rules of a LogicShapedRewardNet. Use "
                "LogicAIRL, or a LogicRewardNet."
            )
        return super()._apply(*args, **kwargs)

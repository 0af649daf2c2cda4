"""A recovered reward as an `imitation` reward net."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from gymnasium import Space, spaces
from imitation.rewards.reward_nets import RewardNet
from imitation.rewards.serialize import reward_registry
from torch import Tensor

from logic_envs import Facts, Vocabulary
from logic_envs.core.options import check_actions
from logic_reward.data.action_spaces import count_outputs
from logic_reward.data.callers import check_calling_env
from logic_reward.data.envs import AnyEnv, check_env
from logic_reward.data.signature import check_signature, compute_signature
from logic_reward.data.tables.transitions import read_state_facts
from logic_reward.data.trajectories.reader import unwrap_observations
from logic_reward.nets.observations import encode_batch
from logic_reward.nets.tensors import to_numpy
from logic_reward.reward.anchor import StateFunction, get_action_indices
from logic_reward.reward.observations import (
    ObservationField,
    cast_observations,
    describe_fields,
)
from logic_reward.reward.recovered import RecoveredReward
from logic_reward.reward.serialization import (
    deserialize_anchor,
    deserialize_reward,
    serialize_reward,
)
from logic_reward.rules.reward_rules import (
    NEXT_STATE,
    STATE,
    RewardRules,
    compute_action_rewards,
    compute_state_rewards,
    format_reward,
)
from logic_reward.rules.rule import Rule
from logic_reward.rules.tree import Tree
from logic_reward.storage.archive import AnyPath, add_prefix, select_prefix
from logic_reward.storage.errors import wrap_read_errors
from logic_reward.storage.formats import RECOVERED_REWARD_ARCHIVE
from logic_reward.storage.vocabularies import deserialize_vocabulary, serialize_vocabulary

REGISTRY_KEY = "PQRRewardNet"
_STATES_PER_BATCH = 4096


class PQRRewardNet(RewardNet):
    """A recovered reward r(s, a, s'). `recover_reward` creates one.

    It is not a `RewardNetWrapper` and keeps no source, so `AIRL.reward_test` returns it as it is.
    `done` is never read, and `next_state` only by rules for `next state`; otherwise they may be
    None. An illegal action gets only the terms that all actions share.

    Args:
        observation_space: The env's observation space.
        action_space: The env's action space.
        vocabulary: The predicates that the reward reads.
        recovered: The rules, the estimate or both.
        probes: Observations on which a custom vocabulary is checked when the net is loaded.
        signature: A description of the env, so that loading can refuse a different one.
        fields: The dtypes, shapes and bounds against which observations are validated.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        vocabulary: Vocabulary,
        recovered: RecoveredReward,
        *,
        probes: np.ndarray | None = None,
        signature: str | None = None,
        fields: Sequence[ObservationField] = (),
    ) -> None:
        super().__init__(observation_space, action_space, normalize_images=False)
        self.vocabulary, self.recovered = vocabulary, recovered
        self.probes, self.signature, self.fields = probes, signature, fields
        # Nothing here is trained, but `imitation` finds a net's device through its parameters,
        # and its trainers refuse a net that has none.
        self._device_marker = torch.nn.Parameter(torch.empty(0))

    @property
    def rules(self) -> RewardRules:
        """The reward rules, with their intervals."""
        if self.recovered.rules is None:
            raise ValueError("This is plain Deep PQR's estimate (rules=False); it has no rules.")
        return self.recovered.rules

    @property
    def pays(self) -> Literal["rules", "estimate"]:
        """What the net evaluates: `"estimate"` if PQR's estimate is more accurate than rules."""
        return "estimate" if self.recovered.estimate else "rules"

    @property
    def notes(self) -> tuple[str, ...]:
        """What is identified, chosen and assumed, and how the optimal policy compares."""
        return self.recovered.notes

    def rewards(self, observations: Any, actions: Any, next_observations: Any = None) -> np.ndarray:
        """Return the `[N]` rewards of observations, or a table's rows, and one action each.

        Actions without arguments may be given by name. Only rules for `next state` need
        `next_observations`.
        """
        if observations is None or actions is None:
            raise ValueError("state and action are required; only next_state and done may be None.")
        facts = self._get_facts(observations)
        if not len(facts):
            return np.zeros(0)
        tree = Tree((), ()) if self.recovered.rules is None else self.recovered.rules.tree
        pseudo_actions = {rule.action for rule in tree.rules} & {STATE, NEXT_STATE}
        if self.recovered.anchor is None and _is_action_independent(tree):
            rewards = np.full(len(facts), tree.intercepts[0][1])
        else:
            rewards = self._compute_action_rewards(facts, observations, actions)
        if STATE in pseudo_actions:
            rewards += compute_state_rewards(tree, STATE, facts)
        if NEXT_STATE in pseudo_actions:
            if next_observations is None:
                raise ValueError("This reward has rules for the next state, which must be given.")
            if len(successors := self._get_facts(next_observations)) != len(facts):
                raise ValueError(f"Expected {len(facts)} next states, got {len(successors)}.")
            rewards += compute_state_rewards(tree, NEXT_STATE, successors)
        return rewards

    def forward(self, state: Any, action: Any, next_state: Any = None, done: Any = None) -> Tensor:
        # `preprocess` attaches the exact observations to the float32 features.
        state, next_state = (getattr(batch, "raw_batch", batch) for batch in (state, next_state))
        return self.predict_th(state, action, next_state)

    def preprocess(self, state: Any, action: Any, next_state: Any = None, done: Any = None) -> Any:
        """Return tensors for `imitation`'s wrappers. Discrete observations become one-hot."""
        if np.asarray(action := to_numpy(action)).dtype.kind in "iuf":
            action = torch.tensor(np.asarray(action), device=self.device)
        if done is not None:
            done = torch.tensor(np.asarray(to_numpy(done), dtype=np.float32), device=self.device)
        return self._encode_states(state), action, self._encode_states(next_state), done

    def predict_th(
        self, state: Any, action: Any, next_state: Any = None, done: Any = None
    ) -> Tensor:
        check_calling_env()
        rewards = self.rewards(state, action, next_state)
        return torch.tensor(rewards, dtype=torch.float32, device=self.device)

    def predict(self, state: Any, action: Any, next_state: Any = None, done: Any = None) -> Any:
        return to_numpy(self.predict_th(state, action, next_state))

    def predict_processed(
        self, state: Any, action: Any, next_state: Any = None, done: Any = None, **kwargs: Any
    ) -> Any:
        return self.predict(state, action, next_state)

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> None:
        """Write the net as JSON and safetensors."""
        content, tensors = serialize_reward(self.recovered)
        content["vocabulary"], probes = serialize_vocabulary(self.vocabulary, self.probes)
        content["spaces"], content["actions"] = self.signature, count_outputs(self.action_space)
        content["fields"] = [asdict(field) for field in self.fields]
        RECOVERED_REWARD_ARCHIVE.write(
            folder, content, {**tensors, **add_prefix("probes", probes)}, overwrite=overwrite
        )

    @classmethod
    def load(
        cls,
        folder: AnyPath,
        env: AnyEnv | None = None,
        predicates: Vocabulary | None = None,
        *,
        anchor: StateFunction | None = None,
        anchor_reward: StateFunction | None = None,
    ) -> PQRRewardNet:
        """Load a saved net, and check it against `env` if given.

        A custom vocabulary must be passed again as `predicates`, and so must an `anchor` or
        `anchor_reward` that is a function.
        """
        content, tensors = RECOVERED_REWARD_ARCHIVE.read(folder)
        known = deserialize_anchor(content, anchor=anchor, anchor_reward=anchor_reward)
        with wrap_read_errors(folder):
            description, signature = content["vocabulary"], content["spaces"]
            vocabulary, probes = deserialize_vocabulary(
                description, select_prefix("probes", tensors), predicates
            )
            recovered = deserialize_reward(content, tensors, known)
            fields = [ObservationField(**field) for field in content["fields"]]
            env_spaces: tuple[Space, Space] = Space(), spaces.Discrete(content["actions"])
        if env is not None:
            check_env(env)
            env_spaces = env.observation_space, env.action_space
            if signature:
                check_signature(signature, env, vocabulary)
                fields = describe_fields(env.observation_space)
        return cls(
            *env_spaces, vocabulary, recovered, probes=probes, signature=signature, fields=fields
        )

    def __repr__(self) -> str:
        return format_reward(self.recovered.rules, self.pays == "estimate", self.notes)

    def _encode_states(self, observations: Any) -> Any:
        """Return the features that a potential reads. A table's rows are returned unchanged."""
        if observations is None or not self.signature:
            return observations
        batch = self._get_facts(observations).observations
        # A net that was loaded without an env has no `Dict` space to flatten the fields by.
        if batch.dtype.names and not isinstance(self.observation_space, spaces.Dict):
            return batch
        return encode_batch(self.observation_space, batch, self.device)

    def _get_facts(self, observations: Any) -> Facts:
        observations = to_numpy(unwrap_observations(observations))
        # Only a reward from an env has a signature.
        if self.signature:
            any_size = any(schema.arity for schema in self.vocabulary.schemas)
            return self.vocabulary.facts(
                cast_observations(observations, self.fields, any_size=any_size)
            )
        if isinstance(observations, Mapping):
            observations = pd.DataFrame({key: np.ravel(observations[key]) for key in observations})
        if not isinstance(observations, pd.DataFrame):
            raise TypeError(f"Expected a DataFrame of rows; got {type(observations).__name__}.")
        return read_state_facts(observations, self.vocabulary)

    def _compute_action_rewards(self, facts: Facts, observations: Any, actions: Any) -> np.ndarray:
        indices = get_action_indices(facts, to_numpy(actions))
        actions = check_actions(indices, len(facts), facts.legal.shape[1])
        is_free, rewards = facts.legal[np.arange(len(facts)), actions], np.zeros(len(facts))
        if anchor := self.recovered.anchor:
            # The facts of a table hold only the columns that the rules read.
            states = None
            if not self.signature:
                states = {name: np.ravel(observations[name]) for name in observations}
            is_anchor = actions == anchor.select_actions(facts, states)
            rewards, is_free = (
                anchor.compute_rewards(facts, states) * is_anchor,
                is_free & ~is_anchor,
            )
        free_rows = np.flatnonzero(is_free)
        for start in range(0, len(free_rows), _STATES_PER_BATCH):
            rows = free_rows[start : start + _STATES_PER_BATCH]
            rewards[rows] = self._compute_rewards(facts.take(rows), actions[rows])
        return rewards

    def _compute_rewards(self, facts: Facts, actions: np.ndarray) -> np.ndarray:
        estimate, rules = self.recovered.estimate, self.recovered.rules
        rewards = estimate(facts, actions) if estimate else np.full(len(facts), np.nan)
        for index, schema in enumerate(self.vocabulary.schemas):
            if (placeholder := self.recovered.placeholders.get(schema.name)) is not None:
                rewards[facts.layout.schema[actions] == index] = placeholder
        if len(missing := np.flatnonzero(np.isnan(rewards))):
            if rules is None:
                raise ValueError(
                    f"The data never showed the state {facts.observations[missing[0]]}, and a "
                    "tabular estimate covers only observed states. Pass rules=True to generalise."
                )
            rewards[missing] = compute_action_rewards(
                rules.tree, facts.take(missing), actions[missing]
            )
        return rewards


def build_state_reward_net(
    env: AnyEnv,
    vocabulary: Vocabulary,
    tree: Tree,
    gamma: float,
    probes: np.ndarray | None = None,
    notes: Sequence[str] = (),
) -> PQRRewardNet:
    """Return a reward of the state alone, for any action space, from a tree of one schema."""
    nodes = tuple(replace(node, rule=Rule(STATE, node.rule.literals)) for node in tree)
    intercepts = tuple((schema.name, tree.intercepts[0][1]) for schema in vocabulary.schemas)
    rules = RewardRules(Tree(nodes, intercepts, definitions=tree.definitions))
    return PQRRewardNet(
        env.observation_space,
        env.action_space,
        vocabulary,
        RecoveredReward(None, gamma, rules, notes=tuple(notes)),
        probes=probes,
        signature=compute_signature(env, vocabulary),
        fields=describe_fields(env.observation_space),
    )


def _is_action_independent(tree: Tree) -> bool:
    has_action_rules = any(rule.action not in (STATE, NEXT_STATE) for rule in tree.rules)
    return not has_action_rules and len({intercept for _, intercept in tree.intercepts}) == 1


def _load_for_registry(path: AnyPath, venv: AnyEnv, **options: Any) -> Any:
    return PQRRewardNet.load(path, venv, **options).predict


reward_registry.register(key=REGISTRY_KEY, value=_load_for_registry)

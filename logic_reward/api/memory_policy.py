"""A policy that keeps the registers of temporal predicates in SB3's recurrent `state`."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space

from logic_envs import Vocabulary
from logic_reward.api.rule_policy import read_observations
from logic_reward.data.memory import MemoryState, augment_batch, augment_space
from logic_reward.data.spaces import split_batch
from logic_reward.rules.predicates.temporal import list_temporal
from logic_reward.rules.tree import Tree


class MemoryPolicy:
    """Runs rules that read earlier steps. Pass each call's `state` to the next call.

    The previous action is the one that `predict` returned.

    Attributes:
        policy: A `RulePolicy` or `LogicPolicy` over augmented observations.
    """

    def __init__(
        self, policy: Any, tree: Tree, vocabulary: Vocabulary, observation_space: Space
    ) -> None:
        self.policy, self.tree, self.vocabulary = policy, tree, vocabulary
        self.observation_space, self.action_space = observation_space, policy.action_space
        self._labels = list_temporal(vocabulary)
        self._augmented_space = augment_space(observation_space, vocabulary)
        self._needs_state = any(str(label) in tree.predicates for label in self._labels)
        self._last_call_had_state = True

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, MemoryState]:
        """Return `(action, state)` for one observation or a batch, as recurrent SB3 policies do.

        Args:
            observation: One observation, or one for each env.
            state: The previous call's state, or None at the first step.
            episode_start: For each env, whether this is the first step of an episode.
            deterministic: If false, the action is sampled.

        Raises:
            ValueError: If two consecutive calls have no `state`, and the second does not set
                `episode_start` for every env.
        """
        batch, is_single = read_observations(self.observation_space, observation)
        memory = self._restore_state(state, episode_start, len(batch))
        memory = memory.read_facts(self._labels, self.vocabulary.facts(batch))
        augmented = split_batch(self._augmented_space, augment_batch(batch, memory.registers))
        actions, _ = self.policy.predict(augmented, deterministic=deterministic)
        memory = memory.record_actions(self.tree.distribution.encode_actions(actions))
        return (actions.squeeze(axis=0) if is_single else actions), memory

    __call__ = predict

    def _restore_state(self, state: Any, episode_start: Any, env_count: int) -> MemoryState:
        starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
        if len(starts) not in (1, env_count):
            raise ValueError(f"episode_start has {len(starts)} entries for {env_count} envs.")
        initial = MemoryState.create_initial(env_count, len(self._labels))
        had_state, self._last_call_had_state = self._last_call_had_state, state is not None
        if state is None:
            if self._needs_state and not had_state and not starts.all():
                raise ValueError(
                    "These rules read earlier steps, but two consecutive calls had state=None. "
                    "Pass the state back: `action, state = policy.predict(observation, state, "
                    "episode_start)`. To start a new episode, pass episode_start=True."
                )
            return initial
        expected, actual = ([np.shape(part) for part in parts] for parts in (initial, state))
        if actual != expected:
            raise ValueError(
                f"state must come from this policy's previous call for the same {env_count} envs: "
                f"expected arrays of shapes {expected}, got {actual}."
            )
        return MemoryState(*state).reset_rows(starts)

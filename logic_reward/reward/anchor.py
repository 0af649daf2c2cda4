"""The anchor: one action per state whose reward is known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logic_envs import Facts
from logic_envs.core.options import check_actions
from logic_reward.data.spaces import convert_to_dict

StateFunction = Callable[[Any], Any]
"""Maps a batch of observations, or a log's columns by name, to one value per state."""


class NotIdentifiedError(ValueError):
    """The decisions do not identify a reward."""


@dataclass(frozen=True)
class Anchor:
    """The anchor's action index and its reward. Each is a constant or a function of the state."""

    action: int | StateFunction
    reward: float | StateFunction = 0.0

    def select_actions(self, facts: Facts, states: Any = None) -> np.ndarray:
        """Return `[N]` action indices. A function gets `states`, by default those of `facts`."""
        if not callable(self.action):
            return np.full(len(facts), self.action)
        indices = get_action_indices(facts, _call_function("anchor", self.action, facts, states))
        indices = check_actions(indices, len(facts), facts.layout.size)
        if not np.isin(indices, list(get_nullary_actions(facts).values())).all():
            raise ValueError("anchor must return actions that take no arguments.")
        return indices

    def select_schemas(self, facts: Facts) -> np.ndarray:
        """Return the `[N]` schema indices of the anchor's actions."""
        return facts.layout.decode_schemas(self.select_actions(facts))

    def compute_rewards(self, facts: Facts, states: Any = None) -> np.ndarray:
        """Return the `[N]` known rewards."""
        if not callable(self.reward):
            return np.full(len(facts), float(self.reward))
        rewards = _call_function("anchor_reward", self.reward, facts, states)
        if rewards.dtype.kind not in "biuf" or not np.isfinite(rewards).all():
            raise ValueError("anchor_reward must return finite numbers.")
        return rewards.astype(float)


def get_nullary_actions(facts: Facts) -> dict[str, int]:
    """Return the index of each action that takes no arguments, by name."""
    schemas = zip(facts.vocabulary.schemas, facts.layout.starts, strict=True)
    return {schema.name: start for schema, start in schemas if not schema.arity}


def get_action_indices(facts: Facts, actions: Any) -> np.ndarray:
    """Return `actions` as a flat array, with each name replaced by its index."""
    values = np.asarray(actions).reshape(-1)
    if values.dtype.kind not in "OU":
        return values
    indices, names = get_nullary_actions(facts), values.astype(str).tolist()
    if unknown := sorted(set(names) - set(indices)):
        raise ValueError(f"Unknown action {unknown[0]!r}. The actions are: {', '.join(indices)}.")
    return np.array([indices[name] for name in names])


def get_function_input(facts: Facts) -> Any:
    """Return the observations as a user's function takes them. A log's columns are flat."""
    states = convert_to_dict(facts.observations)
    if facts.vocabulary.name == "table" and isinstance(states, dict):
        return {name: column.reshape(len(facts)) for name, column in states.items()}
    return states


def _call_function(name: str, function: StateFunction, facts: Facts, states: Any) -> np.ndarray:
    values = np.asarray(function(get_function_input(facts) if states is None else states))
    if values.shape != (len(facts),):
        raise ValueError(
            f"{name} must return one value per state, shape ({len(facts)},); "
            f"got shape {values.shape}."
        )
    return values

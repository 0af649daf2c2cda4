"""The EPIC distance between two rewards (Gleave et al. 2021)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from logic_envs.core.batches import as_batch
from logic_envs.core.demonstrations import MAX_SEED
from logic_envs.core.options import check_integer
from logic_envs.core.soft import check_gamma

_MAX_SAMPLES = 100_000
_MIN_RELATIVE_DEVIATION = 1e-6


def compute_epic_distance(
    reward_a: Any,
    reward_b: Any,
    states: Any,
    actions: Any,
    next_states: Any,
    *,
    gamma: float,
    sample_count: int = 128,
    seed: int = 0,
) -> float:
    """Return a distance from 0 to 1 that ignores scale, shift and potential-based shaping.

    It is the Pearson distance between the canonically shaped rewards of the given transitions.

    Args:
        reward_a: A reward net, or a function from states, actions and next states to rewards.
        reward_b: The other reward, in either form.
        states: The `[N, ...]` observations of transitions that cover the states of interest.
        actions: Their actions.
        next_states: Their next observations.
        gamma: The discount factor.
        sample_count: The number of actions and next states that estimate each expectation.
        seed: Determines those samples.
    """
    batches = as_batch(states), np.asarray(actions), as_batch(next_states)
    if len(counts := {len(batch) for batch in batches}) > 1 or min(counts) < 2:
        raise ValueError(
            "states, actions and next_states must have one length of at least 2; got "
            f"{[len(batch) for batch in batches]}."
        )
    rng = np.random.default_rng(check_integer("seed", seed, 0, MAX_SEED))
    shape = check_integer("sample_count", sample_count, 1, _MAX_SAMPLES), 2
    samples, gamma = rng.integers(min(counts), size=shape), check_gamma(gamma)
    first, second = (
        _canonicalize_reward(name, _as_function(reward), *batches, samples, gamma)
        for name, reward in (("reward_a", reward_a), ("reward_b", reward_b))
    )
    return float(np.sqrt(np.mean((first - second) ** 2)) / 2)


def _as_function(reward: Any) -> Callable[..., Any]:
    if not hasattr(reward, "predict"):
        return reward
    return lambda *transition: reward.predict(*transition, np.zeros(len(transition[1]), bool))


def _canonicalize_reward(
    name: str,
    reward: Callable[..., Any],
    states: np.ndarray,
    actions: np.ndarray,
    next_states: np.ndarray,
    samples: np.ndarray,
    gamma: float,
) -> np.ndarray:
    """Return the `[N]` values of R(s, a, s') + E[γ R(s', A, S') - R(s, A, S')], standardised."""
    raw = np.asarray(reward(states, actions, next_states), dtype=float)
    if raw.shape != (len(states),) or not np.isfinite(raw).all():
        raise ValueError(f"{name} must return {len(states)} finite numbers; got shape {raw.shape}.")
    values = raw.copy()
    for action_row, state_row in samples:
        drawn = actions[[action_row] * len(states)], next_states[[state_row] * len(states)]
        after, before = (np.asarray(reward(batch, *drawn)) for batch in (next_states, states))
        values += (gamma * after - before) / len(samples)
    if values.std() <= _MIN_RELATIVE_DEVIATION * np.abs(raw).max():
        raise ValueError(f"{name} is constant after canonical shaping, so it has no EPIC distance.")
    return (values - values.mean()) / values.std()

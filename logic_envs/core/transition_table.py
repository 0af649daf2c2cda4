"""Read and solve a table of outcomes, such as the attribute `P` of Gymnasium's toy-text envs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from logic_envs.core.options import check_count

MAX_TABLE_PAIRS = 500_000
_FORMAT = (
    "The table must be a [states, actions, states] array of probabilities, or list "
    "(probability, next state, reward, terminated) outcomes in table[state][action]"
)
_SUM_TOLERANCE = 1e-6
_VALUE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class TransitionTable:
    """The E outcomes of S states and A actions."""

    states: np.ndarray
    """`[S, D]`: each state's flattened observation."""
    action_count: int
    pair: np.ndarray
    """`[E]`: the state's index times A, plus the action."""
    probability: np.ndarray
    successor: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray

    def find_states(self, observations: np.ndarray) -> np.ndarray:
        """Return the index of each observation, or -1 if the table lacks it."""
        if observations.dtype.names:
            raise ValueError("A table of outcomes needs array observations, not a Dict or Tuple.")
        known = self.states.astype(observations.dtype).tolist()
        indices = {tuple(state): index for index, state in enumerate(known)}
        rows = observations.reshape(len(observations), -1).tolist()
        return np.array([indices.get(tuple(row), -1) for row in rows])

    def compute_q_values(self, gamma: float, *, soft: bool = False) -> np.ndarray:
        """Return the `[S, A]` optimal or soft-optimal Q-values, by value iteration."""
        values, change = np.zeros(len(self.states)), np.inf
        while change > _VALUE_TOLERANCE * max(1, np.abs(values).max()):
            returns = self.reward + gamma * values[self.successor] * ~self.terminated
            q = np.bincount(self.pair, self.probability * returns).reshape(len(values), -1)
            updated = np.logaddexp.reduce(q, axis=1) if soft else q.max(axis=1)
            values, change = updated, np.abs(updated - values).max()
        return q


def read_transition_table(outcomes: Any, action_count: int) -> TransitionTable:
    """Validate a table. A state is an integer observation, or an observation as a flat tuple.

    An array has no rewards, and the probability that one of its rows lacks is that of termination.
    """
    is_array = isinstance(outcomes, np.ndarray)
    table = (_read_array if is_array else _read_outcome_lists)(outcomes, action_count)
    totals = np.bincount(table.pair, table.probability, len(table.states) * action_count)
    is_valid = (totals < 1 + _SUM_TOLERANCE) & (is_array | (totals > 1 - _SUM_TOLERANCE))
    is_valid[table.pair[table.probability < 0]] = False
    if not is_valid.all():
        state, action = divmod(int(is_valid.argmin()), action_count)
        raise ValueError(
            f"The probabilities of state {table.states[state].tolist()} and action {action} must "
            f"be non-negative and sum to {'at most ' * is_array}1; their sum is "
            f"{totals[is_valid.argmin()]:.6g}."
        )
    return table


def _read_array(array: np.ndarray, action_count: int) -> TransitionTable:
    if array.ndim != 3 or array.shape[1:] != (action_count, len(array)):
        raise ValueError(f"{_FORMAT}; got shape {array.shape} for {action_count} actions.")
    rows = array.reshape(-1, len(array)).astype(float)
    pair, successor = rows.nonzero()
    states, zeros = np.arange(len(array))[:, None], np.zeros(len(pair))
    return TransitionTable(
        states, action_count, pair, rows[pair, successor], successor, zeros, zeros > 0
    )


def _read_outcome_lists(outcomes: Any, action_count: int) -> TransitionTable:
    try:
        states = list(outcomes if isinstance(outcomes, Mapping) else range(len(outcomes)))
    except TypeError as error:
        raise ValueError(f"{_FORMAT}; got a {type(outcomes).__name__}.") from error
    check_count("state-action pairs in the table", len(states) * action_count, MAX_TABLE_PAIRS)
    indices, entries = {state: index for index, state in enumerate(states)}, []
    for index, state in enumerate(states):
        try:
            entries += [
                (
                    index * action_count + action,
                    float(chance),
                    indices[to],
                    float(reward),
                    bool(end),
                )
                for action in range(action_count)
                for chance, to, reward, end in outcomes[state][action]
            ]
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{_FORMAT}; state {state!r} gives {error!r}.") from error
    if not entries:
        raise ValueError(f"{_FORMAT}; got no outcome.")
    columns = map(np.array, zip(*entries, strict=True))
    return TransitionTable(np.array(states).reshape(len(states), -1), action_count, *columns)

"""The vocabulary. The objects are the positions 0..m-1."""

import numpy as np

from logic_envs.core.vocabulary import Facts, Vocabulary
from logic_envs.sorting import dynamics


def _mask_present(facts: Facts) -> np.ndarray:
    return dynamics.mask_present(facts.observations)


VOCABULARY = Vocabulary("Sorting", actions=["wait"], goal="solved", present=_mask_present)


@VOCABULARY.action(2, start=0)
def swap(facts: Facts) -> np.ndarray:
    """Exchange the values at positions X and Y."""
    capacity = len(dynamics.get_positions(facts.observations))
    return dynamics.legal(facts.observations, facts["solved"]).reshape(-1, capacity, capacity)


@VOCABULARY.predicate()
def solved(facts: Facts) -> np.ndarray:
    """The values rise from left to right."""
    return dynamics.solved(facts.observations)


@VOCABULARY.predicate(2, primitive=True)
def left_of(facts: Facts) -> np.ndarray:
    """Position X is somewhere left of position Y."""
    return _compare_pairwise(np.less, _get_positions(facts), _get_positions(facts))


@VOCABULARY.predicate(2, primitive=True)
def less_than(facts: Facts) -> np.ndarray:
    """The value at X is less than the value at Y."""
    return _compare_pairwise(np.less, _get_values(facts), _get_values(facts))


@VOCABULARY.predicate(2)
def same_rank(facts: Facts) -> np.ndarray:
    """As many values are less than the one at X as positions are left of Y."""
    return _compare_pairwise(np.equal, _get_values(facts), _get_positions(facts))


@VOCABULARY.predicate(2)
def just_left_of(facts: Facts) -> np.ndarray:
    """Position X is directly left of position Y."""
    return _compare_pairwise(np.equal, _get_positions(facts) + 1, _get_positions(facts))


@VOCABULARY.predicate(1)
def placed(facts: Facts) -> np.ndarray:
    """X holds the value that it holds in the sorted array."""
    return _get_values(facts) == _get_positions(facts)


@VOCABULARY.predicate(1)
def left_placed(facts: Facts) -> np.ndarray:
    """Every position left of X is placed."""
    misplaced = ~facts["placed"]
    return misplaced.cumsum(axis=1) == misplaced


@VOCABULARY.predicate(1)
def right_placed(facts: Facts) -> np.ndarray:
    """Every position right of X is placed."""
    misplaced = ~facts["placed"]
    return misplaced.cumsum(axis=1) == misplaced.sum(axis=1, keepdims=True)


@VOCABULARY.predicate(1)
def smallest(facts: Facts) -> np.ndarray:
    """X holds the smallest value."""
    return _get_values(facts) == 0


@VOCABULARY.predicate(1)
def largest(facts: Facts) -> np.ndarray:
    """X holds the largest value."""
    return _get_values(facts) == facts.observations[:, :1] - 1


def _get_values(facts: Facts) -> np.ndarray:
    return dynamics.get_values(facts.observations)


def _get_positions(facts: Facts) -> np.ndarray:
    return np.broadcast_to(dynamics.get_positions(facts.observations), _get_values(facts).shape)


def _compare_pairwise(
    comparison: np.ufunc, x_values: np.ndarray, y_values: np.ndarray
) -> np.ndarray:
    return comparison(x_values[:, :, None], y_values[:, None, :])

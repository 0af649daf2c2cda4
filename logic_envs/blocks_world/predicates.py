"""The vocabulary. Object 0 is the table and objects 1..m are the blocks."""

import numpy as np

from logic_envs.blocks_world import dynamics
from logic_envs.blocks_world.dynamics import TABLE
from logic_envs.core.vocabulary import Facts, Vocabulary


def _mask_present(facts: Facts) -> np.ndarray:
    return dynamics.mask_present(facts.observations)


VOCABULARY = Vocabulary("BlocksWorld", actions=["wait"], goal="solved", present=_mask_present)


@VOCABULARY.action(2, preconditions=["clear"], start=0)
def move(facts: Facts) -> np.ndarray:
    """Put block X on Y."""
    object_count = dynamics.get_capacity(facts.observations) + 1
    return dynamics.legal(facts.observations, facts["solved"]).reshape(
        -1, object_count, object_count
    )


@VOCABULARY.predicate()
def solved(facts: Facts) -> np.ndarray:
    """Every block stands where the goal has it."""
    return dynamics.solved(facts.observations)


@VOCABULARY.predicate(1, primitive=True)
def table(facts: Facts) -> np.ndarray:
    """X is the table."""
    return facts.present & (np.arange(facts.present.shape[1]) == TABLE)


@VOCABULARY.predicate(2, primitive=True, role="under")
def on(facts: Facts) -> np.ndarray:
    """Block X stands directly on Y."""
    return _build_on_relation(facts, _get_supports(facts))


@VOCABULARY.predicate(2, primitive=True)
def goal_on(facts: Facts) -> np.ndarray:
    """In the goal, block X stands directly on Y."""
    return _build_on_relation(facts, _get_goal_supports(facts))


@VOCABULARY.predicate(1)
def clear(facts: Facts) -> np.ndarray:
    """X has room on top: it is the table, or a block with nothing on it."""
    states = facts.observations
    return dynamics.mask_clear_blocks(states, dynamics.get_supports(states)) | facts["table"]


@VOCABULARY.predicate(1)
def placed(facts: Facts) -> np.ndarray:
    """X and all below it stand as in the goal. The table is placed."""
    return (
        _sum_downwards(~facts["on_goal_support"] & _mask_blocks(facts), _get_supports(facts)) == 0
    )


@VOCABULARY.predicate(1)
def on_table(facts: Facts) -> np.ndarray:
    """Block X stands on the table."""
    return _mask_blocks(facts) & (_get_supports(facts) == TABLE)


@VOCABULARY.predicate(1)
def goal_on_table(facts: Facts) -> np.ndarray:
    """In the goal, block X stands on the table."""
    return _mask_blocks(facts) & (_get_goal_supports(facts) == TABLE)


@VOCABULARY.predicate(1)
def goal_top(facts: Facts) -> np.ndarray:
    """In the goal, block X is the top of its tower."""
    return dynamics.mask_clear_blocks(
        facts.observations, dynamics.get_goal_supports(facts.observations)
    )


@VOCABULARY.predicate(1)
def on_goal_support(facts: Facts) -> np.ndarray:
    """Block X stands on the same object as in the goal, whatever is below that."""
    return _mask_blocks(facts) & (_get_supports(facts) == _get_goal_supports(facts))


@VOCABULARY.predicate(1)
def highest(facts: Facts) -> np.ndarray:
    """No block is higher than block X."""
    heights = _sum_downwards(_mask_blocks(facts), _get_supports(facts))
    return heights == heights.max(axis=1, keepdims=True)


@VOCABULARY.predicate(2)
def above(facts: Facts) -> np.ndarray:
    """Block X is somewhere above block Y, in the same tower."""
    return _build_above_relation(facts, _get_supports(facts))


@VOCABULARY.predicate(2)
def goal_above(facts: Facts) -> np.ndarray:
    """In the goal, block X is somewhere above block Y."""
    return _build_above_relation(facts, _get_goal_supports(facts))


def _mask_blocks(facts: Facts) -> np.ndarray:
    return facts.present & ~facts["table"]


def _get_supports(facts: Facts) -> np.ndarray:
    return _add_table_column(dynamics.get_supports(facts.observations))


def _get_goal_supports(facts: Facts) -> np.ndarray:
    return _add_table_column(dynamics.get_goal_supports(facts.observations))


def _add_table_column(supports: np.ndarray) -> np.ndarray:
    """Return `[N, m + 1]` supports in which the table supports itself."""
    below = np.full((len(supports), supports.shape[1] + 1), TABLE)
    below[:, 1:] = supports
    return below


def _build_on_relation(facts: Facts, below: np.ndarray) -> np.ndarray:
    relation = np.zeros((*below.shape, below.shape[1]), dtype=bool)
    np.put_along_axis(relation, below[:, :, None], _mask_blocks(facts)[:, :, None], axis=2)
    return relation


def _sum_downwards(values: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Sum `values` over each block and the blocks below it. The table's value must be zero."""
    rows = np.arange(len(below))[:, None]
    totals = values.astype(int)
    # Each pass doubles the distance covered, so tall towers take log m passes.
    for _ in range(below.shape[1].bit_length() + 1):
        if not below.any():
            return totals
        totals = totals + totals[rows, below]
        below = below[rows, below]
    raise ValueError("Some blocks form a cycle and never reach the table.")


def _build_above_relation(facts: Facts, below: np.ndarray) -> np.ndarray:
    heights = _sum_downwards(_mask_blocks(facts), below)
    bases = _sum_downwards(np.arange(below.shape[1]) * (below == TABLE), below)
    return (bases[:, :, None] == bases[:, None, :]) & (heights[:, :, None] > heights[:, None, :])

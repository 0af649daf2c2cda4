"""The classic strategies (Slaney and Thiébaux 2001). Each breaks its ties at random.

A move is constructive if it puts a block in its goal position. The strategies differ in which
block they put on the table when no such move exists.
"""

import numpy as np

from logic_envs.blocks_world import dynamics
from logic_envs.blocks_world.deadlocks import find_deadlocked_block, find_min_feedback_set
from logic_envs.blocks_world.predicates import VOCABULARY
from logic_envs.core.experts import UniformExpert
from logic_envs.core.task import Actor, Experts, Preferences
from logic_envs.core.vocabulary import Facts


def mask_gn1_moves(facts: Facts) -> np.ndarray:
    """Make a constructive move if there is one; else put any misplaced block on the table."""
    return _select_with_fallback(
        _mask_constructive_moves(facts), _mask_table_moves(facts, ~facts["placed"])
    )


def mask_unstack_all_moves(facts: Facts) -> np.ndarray:
    """Put every misplaced block on the table, then build the goal."""
    return _select_with_fallback(
        _mask_table_moves(facts, ~facts["placed"]), _mask_constructive_moves(facts)
    )


def make_gn2_actor(rng: np.random.Generator) -> Actor:
    """Like GN1, but only a block that is part of a deadlock goes on the table."""

    def mask_moves(facts: Facts) -> np.ndarray:
        moves = _mask_constructive_moves(facts)
        for row in _find_deadlocked_rows(facts, moves):
            block = find_deadlocked_block(facts.take(slice(row, row + 1)), rng)
            moves[row, block, dynamics.TABLE] = True
        return moves

    return UniformExpert(VOCABULARY, mask_moves)(rng)


def make_optimal_actor(rng: np.random.Generator) -> Actor:
    """Follow a shortest plan: a minimum set of blocks that breaks all deadlocks moves twice."""
    # A minimum set stays minimum while the plan is followed, so it is cached per goal and
    # recomputed only after a move that is not in the plan.
    cache: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def get_feedback_set(facts: Facts) -> np.ndarray:
        state = facts.observations[0]
        key = dynamics.get_goal_supports(state).tobytes()
        if key not in cache or not _is_on_plan(facts, *cache[key]):
            cache[key] = (state.copy(), find_min_feedback_set(facts))
        return cache[key][1]

    def mask_moves(facts: Facts) -> np.ndarray:
        moves = _mask_constructive_moves(facts)
        for row in _find_deadlocked_rows(facts, moves):
            deadlocked = facts.take(slice(row, row + 1))
            moves[row] = _mask_table_moves(
                deadlocked, get_feedback_set(deadlocked) & ~deadlocked["placed"]
            )[0]
        return moves

    return UniformExpert(VOCABULARY, mask_moves)(rng)


def compute_rewards(facts: Facts) -> np.ndarray:
    """The reward is -3 per move, +6 for placing a block, +2 onto the table, -4 if X was placed."""
    placed = facts["placed"]
    placing = facts["goal_on"] & placed[:, None, :]
    return 6 * placing + (2 * facts["table"][:, None, :] - 4 * placed[:, :, None] - 3)


def _is_on_plan(facts: Facts, earlier: np.ndarray, feedback_set: np.ndarray) -> bool:
    """Check that only constructive or planned table moves lead from `earlier` to `facts`."""
    before = VOCABULARY.facts(earlier[None])
    moved = (before["on"] != facts["on"]).any(axis=2)
    explained = facts["placed"] | (feedback_set & facts["on_table"])
    return bool((explained | ~moved).all() and (facts["placed"] | ~before["placed"]).all())


def _mask_constructive_moves(facts: Facts) -> np.ndarray:
    moves = facts["goal_on"] & facts["placed"][:, None, :]
    return moves & facts.legal.reshape(moves.shape)


def _mask_table_moves(facts: Facts, blocks: np.ndarray) -> np.ndarray:
    moves = blocks[:, :, None] & facts["table"][:, None, :]
    return moves & facts.legal.reshape(moves.shape)


def _select_with_fallback(preferred: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    return np.where(preferred.any(axis=(1, 2), keepdims=True), preferred, fallback)


def _find_deadlocked_rows(facts: Facts, constructive: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~constructive.any(axis=(1, 2)) & ~facts["solved"])


EXPERTS = Experts(
    {
        "gn1": UniformExpert(VOCABULARY, mask_gn1_moves),
        "unstack-all": UniformExpert(VOCABULARY, mask_unstack_all_moves),
        "gn2": make_gn2_actor,
        "optimal": make_optimal_actor,
    },
    soft=Preferences(compute_rewards, max_exact_size=5),
)

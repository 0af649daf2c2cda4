"""Sample random instances, and validate user-supplied ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logic_envs.blocks_world.dynamics import TABLE, encode_states, get_goal_supports, get_supports
from logic_envs.core.options import check_fits, check_keys, whole_numbers
from logic_envs.core.sampling import uniform
from logic_envs.core.task import Generators


def sample_states(rngs: Generators, size: int, capacity: int) -> np.ndarray:
    """Start and goal are independent arrangements.

    Each adds the blocks in a random order, choosing every support uniformly from the table and the
    tops of the towers.
    """
    draws = uniform(rngs, 2, 2, size).reshape(-1, 2, size)
    arrangements = _stack_at_random(draws[:, 0], labels=draws[:, 1].argsort(axis=1) + 1)
    return encode_states(arrangements[0::2], arrangements[1::2], capacity)


def _stack_at_random(draws: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the `[N, size]` supports that result from adding the blocks in `labels` order."""
    count, size = labels.shape
    # The table is the last of k + 1 choices, and is selected if draw / (1 - draw) >= k.
    odds = (draws / (1 - draws)).T
    towers = np.zeros((size, count))
    for before, after, threshold in zip(towers, towers[1:], odds, strict=False):
        np.add(before, before <= threshold, out=after)
    tower = (draws * (towers.T + 1)).astype(np.int16)
    # After a stable sort by tower, each block stands on the previous block of its tower.
    rows, order = np.arange(count)[:, None], tower.argsort(axis=1, kind="stable")
    tower, blocks = tower[rows, order], labels[rows, order]
    below = np.full_like(labels, TABLE)
    below[rows, blocks[:, 1:] - 1] = np.where(tower[:, 1:] == tower[:, :-1], blocks[:, :-1], TABLE)
    return below


def from_options(options: Mapping[str, Any], capacity: int) -> np.ndarray:
    """`start` and `goal` list what each of blocks 1..m stands on, with 0 for the table."""
    check_keys(options, ("start", "goal"))
    start, goal = (whole_numbers(name, options[name]) for name in ("start", "goal"))
    if len(start) != len(goal):
        raise ValueError(f"start has {len(start)} blocks but goal has {len(goal)}.")
    check_fits(len(start), capacity)
    _check_towers("start", start.tolist())
    _check_towers("goal", goal.tolist())
    return encode_states(start[None], goal[None], capacity)[0]


def to_options(state: np.ndarray) -> dict[str, Any]:
    size = state[0]
    return {
        "start": get_supports(state)[:size].tolist(),
        "goal": get_goal_supports(state)[:size].tolist(),
    }


def _check_towers(name: str, below: list[int]) -> None:
    above: dict[int, int] = {}
    for block, support in enumerate(below, start=1):
        if not TABLE <= support <= len(below):
            raise ValueError(
                f"In {name}, block {block} stands on {support}, but the objects are "
                f"0 (the table) to {len(below)}."
            )
        if support != TABLE and above.setdefault(support, block) != block:
            raise ValueError(
                f"In {name}, blocks {above[support]} and {block} both stand on block {support}."
            )
    grounded = [block for block, support in enumerate(below, start=1) if support == TABLE]
    for block in grounded:
        if block in above:
            grounded.append(above[block])
    if floating := sorted(set(range(1, len(below) + 1)) - set(grounded)):
        raise ValueError(f"In {name}, blocks {floating} form a cycle and never reach the table.")

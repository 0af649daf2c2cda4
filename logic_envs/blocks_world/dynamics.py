"""States and moves.

A state is `[size, current(1..m), goal(1..m)]`: the support of each block in the current state and
in the goal, with 0 for the table. Padding blocks are on the table in both.

Action `x * (m + 1) + y` puts block x on y, where y is 0 for the table.
"""

from functools import lru_cache

import numpy as np

from logic_envs.core.task import STATE_DTYPE, WAIT

TABLE = 0


def get_capacity(states: np.ndarray) -> int:
    return states.shape[-1] // 2


def get_supports(states: np.ndarray) -> np.ndarray:
    """Return an `[N, m]` view of the supports of blocks 1..m."""
    return states[..., 1 : get_capacity(states) + 1]


def get_goal_supports(states: np.ndarray) -> np.ndarray:
    """Return an `[N, m]` view of the goal supports of blocks 1..m."""
    return states[..., get_capacity(states) + 1 :]


def encode_states(start: np.ndarray, goal: np.ndarray, capacity: int) -> np.ndarray:
    """Build states from `[N, size]` start and goal supports."""
    count, size = start.shape
    states = np.zeros((count, 2 * capacity + 1), dtype=STATE_DTYPE)
    states[:, 0] = size
    get_supports(states)[:, :size] = start
    get_goal_supports(states)[:, :size] = goal
    return states


def get_upper_bounds(capacity: int) -> np.ndarray:
    return np.full(2 * capacity + 1, capacity)


def mask_present(states: np.ndarray) -> np.ndarray:
    """Return the `[N, m + 1]` mask of the table and the blocks that are not padding."""
    return _build_presence_table(get_capacity(states)).take(states[:, 0], axis=0)


@lru_cache(maxsize=16)
def _build_presence_table(capacity: int) -> np.ndarray:
    return np.tri(capacity + 1, dtype=bool)


def mask_clear_blocks(states: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """Return the `[N, m + 1]` mask of the present blocks that support no block."""
    is_clear = mask_present(states)
    is_clear[np.arange(len(states))[:, None], supports] = False
    return is_clear


def solved(states: np.ndarray) -> np.ndarray:
    return (get_supports(states) == get_goal_supports(states)).all(axis=1)


def legal(states: np.ndarray, at_goal: np.ndarray) -> np.ndarray:
    """A clear block may go onto another clear block, or onto the table if it is not there."""
    below = get_supports(states)
    is_clear = mask_clear_blocks(states, below)
    is_clear[at_goal] = False
    count, object_count = is_clear.shape
    # `repeat` is twice as fast as broadcasting over these short rows.
    mask = is_clear.repeat(object_count, axis=1)
    mask &= is_clear.repeat(object_count, axis=0).reshape(count, object_count * object_count)
    mask[:, object_count::object_count] = is_clear[:, 1:] & (below != TABLE)
    mask[:, :: object_count + 1] = False
    mask[:, WAIT] = True
    return mask


def apply(states: np.ndarray, rows: np.ndarray, actions: np.ndarray) -> None:
    block, destination = divmod(actions, get_capacity(states) + 1)
    states[rows, block] = destination


def encode_action(block: int, destination: int, capacity: int) -> int:
    return block * (capacity + 1) + destination

"""Deadlocks: cycles of misplaced blocks that each must wait for the next.

Block a waits for block b when some block is below a now and below b in the goal. One block of
every cycle has to move twice, by way of the table. Each function takes the facts of one state.
"""

import numpy as np

from logic_envs.core.vocabulary import Facts


def find_deadlocked_block(facts: Facts, rng: np.random.Generator) -> int:
    """Return a clear block on a cycle, in a state with no constructive move (GN2's choice)."""
    placed, clear, above = facts["placed"][0], facts["clear"][0], facts["above"][0]
    goal_below = facts["goal_on"][0].argmax(axis=1)

    def find_blocker(block: int) -> int:
        while not placed[goal_below[block]]:
            block = goal_below[block]
        covered = block if clear[goal_below[block]] else goal_below[block]
        return int((above[:, covered] & clear).argmax())

    block = int(rng.choice(np.flatnonzero(clear & ~placed & ~facts["on_table"][0])))
    visited = set()
    while block not in visited:
        visited.add(block)
        block, last = find_blocker(block), block
    return last


def find_min_feedback_set(facts: Facts) -> np.ndarray:
    """Return the `[m + 1]` mask of a minimum set of blocks that intersects every cycle."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    misplaced = ~facts["placed"][0]
    shared = facts["above"][0].astype(np.float32) @ facts["goal_above"][0].T.astype(np.float32)
    waits = (shared > 0) & misplaced[:, None] & misplaced
    selected = waits.diagonal().copy()
    bounds, costs = Bounds(selected.astype(float), 1), np.ones(len(selected))
    cycles: list[np.ndarray] = []
    # There are exponentially many cycles, so add only those that the current solution misses.
    while uncovered_cycles := _find_shortest_cycles(waits & ~selected[:, None] & ~selected):
        cycles += uncovered_cycles
        covering = LinearConstraint(np.array(cycles, dtype=float), lb=1)
        selected = milp(costs, integrality=costs, bounds=bounds, constraints=covering).x > 0.5
    return selected


def _find_shortest_cycles(edges: np.ndarray) -> list[np.ndarray]:
    """Return a shortest cycle through each node that lies on one, as masks of nodes."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import shortest_path

    distance, previous = shortest_path(csr_array(edges), unweighted=True, return_predecessors=True)
    cycle_lengths = np.where(edges.T, distance, np.inf)
    cycles = {}
    for start in np.flatnonzero(np.isfinite(cycle_lengths).any(axis=1)):
        members = np.zeros(len(edges), dtype=bool)
        node = cycle_lengths[start].argmin()
        while node >= 0:
            members[node] = True
            node = previous[start, node]
        cycles[members.tobytes()] = members
    return list(cycles.values())

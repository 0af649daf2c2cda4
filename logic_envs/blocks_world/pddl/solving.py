"""Convert an actor's episode to a PDDL plan."""

from itertools import pairwise

import numpy as np

from logic_envs.blocks_world import dynamics
from logic_envs.blocks_world.dynamics import TABLE
from logic_envs.blocks_world.pddl.problems import Problem
from logic_envs.core.demonstrations import roll_out_from
from logic_envs.core.task import Actor
from logic_envs.pddl.sources import format_expression


def solve(problem: Problem, act: Actor) -> list[str] | None:
    """Return a plan's lines, or None if `act` does not reach the goal within the step limit.

    Args:
        problem: The result of `read_problem`. The plan uses its domain's action names.
        act: Maps a batch of observations of `problem.env()` to their actions.
    """
    [episode] = roll_out_from(problem.setup, problem.state[None], act)
    visited = dynamics.get_supports(episode.obs)[:, : problem.size]
    # The file's partial goal may be satisfied before the completed goal.
    reached = problem.goal.is_satisfied_by(visited)
    if not reached.any():
        return None
    names = dict(enumerate(problem.block_numbers, start=1))
    steps = []
    for before, after in pairwise(visited[: reached.argmax() + 1]):
        # Waits and illegal actions move no block, so they add no step.
        for moved in np.flatnonzero(before != after).tolist():
            block, source, target = names[moved + 1], before[moved], after[moved]
            steps += [
                ("pick-up", block) if source == TABLE else ("unstack", block, names[source]),
                ("put-down", block) if target == TABLE else ("stack", block, names[target]),
            ]
    return [format_expression(problem.domain.actions.to_domain(step)) for step in steps]

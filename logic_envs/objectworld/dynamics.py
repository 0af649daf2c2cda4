"""Moves on the grid under wind, and their table of outcomes."""

from itertools import product

from logic_envs.objectworld.instances import ObjectMap

ACTION_NAMES = ("stay", "up", "right", "down", "left")
_STEPS = ((0, 0), (-1, 0), (0, 1), (1, 0), (0, -1))

Cell = tuple[int, int]
Outcome = tuple[float, tuple[int, ...], float, bool]


def move_agent(cell: Cell, action: int, size: int) -> Cell:
    """Return the next cell without wind. A move off the grid has no effect."""
    row, column = (min(max(cell[axis] + _STEPS[action][axis], 0), size - 1) for axis in (0, 1))
    return row, column


def list_outcomes(world: ObjectMap, wind: float) -> dict[tuple[int, ...], list[list[Outcome]]]:
    """Return each observation's outcomes by action. The wind substitutes a random action."""
    actions, observations = range(len(ACTION_NAMES)), world.observations.tolist()
    table = {}
    for row, column in product(range(world.size), repeat=2):
        cells = (move_agent((row, column), action, world.size) for action in actions)
        successors = [tuple(observations[cell[0]][cell[1]]) for cell in cells]
        reward = float(world.rewards[row, column])
        table[tuple(observations[row][column])] = [
            [
                (wind / len(actions) + (1 - wind) * (taken == action), successor, reward, False)
                for taken, successor in enumerate(successors)
                if wind or taken == action
            ]
            for action in actions
        ]
    return table

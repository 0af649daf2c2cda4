"""Draw the cells in the colour of their reward, the objects and the agent."""

import numpy as np

from logic_envs.core.scene import (
    BLUE,
    GREEN,
    HEIGHT,
    ORANGE,
    TEXT_COLOUR,
    WHITE,
    WIDTH,
    Area,
    Box,
    Shape,
    blend_with_white,
)
from logic_envs.objectworld.dynamics import Cell
from logic_envs.objectworld.instances import COLOURS, ObjectMap

_SIDE = HEIGHT - 32
_OBJECT_COLOURS = ((206, 62, 74), BLUE)
_CELL_COLOURS = {-1: blend_with_white(ORANGE), 0: WHITE, 1: blend_with_white(GREEN, 0.4)}


def make_shapes(world: ObjectMap, agent: Cell) -> list[Shape]:
    side = _SIDE / world.size

    def get_area(row: int, column: int) -> Area:
        return Area((WIDTH - _SIDE) / 2 + column * side, 16 + row * side, side, side)

    shapes: list[Shape] = [
        Box(get_area(*cell).shrunk(side / 40), _CELL_COLOURS[int(reward)])
        for cell, reward in np.ndenumerate(world.rewards)
    ]
    for position, (outer, inner) in zip(world.positions, world.colours, strict=True):
        area = get_area(*position)
        shapes += [
            Box(area.shrunk(side * 0.06), _OBJECT_COLOURS[outer], side),
            Box(area.shrunk(side * 0.25), _OBJECT_COLOURS[inner], side, WHITE),
        ]
    return [*shapes, Box(get_area(*agent).shrunk(side * 0.15), TEXT_COLOUR)]


def format_text(world: ObjectMap, agent: Cell) -> str:
    """Return a grid with `@` for the agent, each object's outer colour, and each reward's sign."""
    symbols = np.array(["-", ".", "+"])[world.rewards.astype(int) + 1]
    symbols[tuple(world.positions.T)] = [COLOURS[outer][0].upper() for outer, _ in world.colours]
    symbols[agent] = "@"
    return "\n".join(map(" ".join, symbols))

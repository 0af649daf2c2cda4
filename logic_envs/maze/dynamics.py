"""A point in the square [-1, 1]², which a horizontal wall divides.

The functions take Python floats, which for one point are several times faster than arrays.
"""

import math

Point = tuple[float, float]
Wall = tuple[float, float]
"""The x coordinates of the wall's left and right ends."""

WALL_Y = 0.0
GOAL: Point = (0.0, 0.6)
GOAL_RADIUS = 0.25
MAX_DISPLACEMENT = 0.2
"""The displacement along each axis, in one step, for an action of 1."""
HORIZON = 50


def move_point(position: Point, action: Point, wall: Wall) -> Point:
    """Return the next position. A move that would cross the wall keeps only its x component."""
    x, y = position
    next_x = _clip_value(x + MAX_DISPLACEMENT * _clip_value(action[0]))
    next_y = _clip_value(y + MAX_DISPLACEMENT * _clip_value(action[1]))
    if (y < WALL_Y) != (next_y < WALL_Y):
        crossing_x = x + (next_x - x) * (WALL_Y - y) / (next_y - y)
        if wall[0] <= crossing_x <= wall[1]:
            return next_x, y
    return next_x, next_y


def is_in_goal(position: Point) -> bool:
    return math.dist(position, GOAL) <= GOAL_RADIUS


def _clip_value(value: float) -> float:
    return -1.0 if value < -1 else 1.0 if value > 1 else value

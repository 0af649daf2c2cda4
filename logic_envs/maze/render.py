"""Draw the square, the wall, the goal and the point."""

from logic_envs.core.scene import (
    BLUE,
    GREEN,
    HEIGHT,
    TEXT_COLOUR,
    WHITE,
    WIDTH,
    Area,
    Box,
    Label,
    Line,
    Shape,
    blend_with_white,
)
from logic_envs.maze.dynamics import GOAL, GOAL_RADIUS, WALL_Y, Point, Wall, is_in_goal

_SIDE = HEIGHT - 48
_SQUARE = Area((WIDTH - _SIDE) / 2, (HEIGHT - _SIDE) / 2, _SIDE, _SIDE)
_POINT_RADIUS = 0.04
_TEXT_COORDINATES = [index / 5 for index in range(-5, 6)]


def make_shapes(position: Point, wall: Wall) -> list[Shape]:
    left, right = (_convert_to_pixels((x, WALL_Y)) for x in wall)
    return [
        Box(_SQUARE, WHITE, outline=TEXT_COLOUR),
        Box(_get_disc_area(GOAL, GOAL_RADIUS), blend_with_white(GREEN), _SIDE, GREEN),
        Label("goal", _convert_to_pixels((GOAL[0], GOAL[1] + GOAL_RADIUS + 0.06)), 17, GREEN),
        Line(left, right, TEXT_COLOUR, 6),
        Box(_get_disc_area(position, _POINT_RADIUS), BLUE, _SIDE),
    ]


def format_text(position: Point, wall: Wall) -> str:
    """Return a grid with `@` for the point, `#` for the wall and `G` for the goal."""
    cell = tuple(min(_TEXT_COORDINATES, key=lambda c: abs(c - value)) for value in position)

    def get_symbol(x: float, y: float) -> str:
        if (x, y) == cell:
            return "@"
        if y == WALL_Y and wall[0] <= x <= wall[1]:
            return "#"
        return "G" if is_in_goal((x, y)) else "."

    rows = ([get_symbol(x, y) for x in _TEXT_COORDINATES] for y in reversed(_TEXT_COORDINATES))
    return "\n".join(map(" ".join, rows))


def _convert_to_pixels(point: Point) -> Point:
    return (WIDTH + point[0] * _SIDE) / 2, (HEIGHT - point[1] * _SIDE) / 2


def _get_disc_area(centre: Point, radius: float) -> Area:
    return Area(*_convert_to_pixels(centre), 0, 0).shrunk(-radius * _SIDE / 2)

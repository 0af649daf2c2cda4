"""Describe a frame as plain shapes, so that layout and hit testing do not need pygame."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 960, 512

Colour = tuple[int, int, int]
Point = tuple[float, float]

BACKGROUND: Colour = (238, 241, 245)
WHITE: Colour = (255, 255, 255)
TEXT_COLOUR: Colour = (33, 41, 54)
GREY: Colour = (112, 122, 138)
BLUE: Colour = (47, 111, 208)
GREEN: Colour = (30, 142, 92)
ORANGE: Colour = (217, 108, 24)
PALETTE: tuple[Colour, ...] = (
    BLUE,
    ORANGE,
    GREEN,
    (138, 84, 196),
    (206, 62, 74),
    (18, 139, 160),
    (168, 132, 14),
    (196, 72, 152),
    (108, 138, 36),
    (132, 94, 70),
    (74, 80, 168),
)

_MARGIN, _PADDING, _TITLE_HEIGHT = 12, 12, 30


class Area(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def centre(self) -> Point:
        return self.left + self.width / 2, self.top + self.height / 2

    def shrunk(self, margin: float) -> Area:
        width, height = self.width - 2 * margin, self.height - 2 * margin
        return Area(self.left + margin, self.top + margin, width, height)

    def contains_point(self, point: Point) -> bool:
        return 0 <= point[0] - self.left <= self.width and 0 <= point[1] - self.top <= self.height


class Box(NamedTuple):
    """A rectangle with rounded corners; with a large enough radius, a disc."""

    area: Area
    fill: Colour
    radius: float = 0
    outline: Colour | None = None


class Line(NamedTuple):
    start: Point
    end: Point
    colour: Colour
    width: float


class Label(NamedTuple):
    text: str
    centre: Point
    size: float
    colour: Colour = TEXT_COLOUR


class Hotspot(NamedTuple):
    """An invisible area in which a click selects `object`."""

    area: Area
    object: int


Shape = Box | Line | Label | Hotspot


@dataclass(frozen=True)
class View:
    """The functions that render one state of a task."""

    shapes: Callable[[np.ndarray], Iterable[Shape]]
    """Maps a state to shapes in drawing order, within `WIDTH` × `HEIGHT`."""
    text: Callable[[np.ndarray], str]


def make_panels(state_fraction: float = 0.5) -> tuple[list[Shape], Area, Area]:
    """Return two titled panels, and the content areas for the state and the goal."""
    total_width, height = WIDTH - 3 * _MARGIN, HEIGHT - 2 * _MARGIN
    split = total_width * state_fraction
    panels = {
        "Now": Area(_MARGIN, _MARGIN, split, height),
        "Goal": Area(2 * _MARGIN + split, _MARGIN, total_width - split, height),
    }
    shapes: list[Shape] = []
    for title, panel in panels.items():
        shapes += [Box(panel, WHITE, 10), Label(title, (panel.centre[0], panel.top + 22), 17, GREY)]
    state, goal = (
        Area(left, top + _TITLE_HEIGHT, width, height - _TITLE_HEIGHT).shrunk(_PADDING)
        for left, top, width, height in panels.values()
    )
    return shapes, state, goal


def blend_with_white(colour: Colour, strength: float = 0.2) -> Colour:
    """Blend `colour` with white, keeping the fraction `strength` of it."""
    red, green, blue = (round(255 + (channel - 255) * strength) for channel in colour)
    return red, green, blue


def make_object_shapes(
    area: Area, radius: float, colour: Colour, *, solid: bool, number: int, size: float
) -> list[Shape]:
    """Return the shapes of a numbered object, filled with a lighter colour unless `solid`."""
    return [
        Box(area, colour if solid else blend_with_white(colour), radius, outline=colour),
        Label(str(number), area.centre, size, WHITE if solid else TEXT_COLOUR),
    ]


def find_object_at(shapes: Iterable[Shape], point: Point) -> int | None:
    """Return the topmost object at `point`, or None."""
    hits = [
        shape for shape in shapes if isinstance(shape, Hotspot) and shape.area.contains_point(point)
    ]
    return hits[-1].object if hits else None


def make_outlines(shapes: Iterable[Shape], objects: Collection[int]) -> list[Shape]:
    """Return the outlines that mark `objects` as selected."""
    lines: list[Shape] = []
    for shape in shapes:
        if isinstance(shape, Hotspot) and shape.object in objects:
            left, top, width, height = shape.area
            right, bottom = left + width, top + height
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            lines += [Line(corners[i - 1], corners[i], TEXT_COLOUR, 3) for i in range(4)]
    return lines

"""Blocks are coloured by their goal tower. A block is drawn solid once it is placed."""

import math
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from logic_envs.blocks_world.dynamics import TABLE
from logic_envs.blocks_world.instances import to_options
from logic_envs.blocks_world.predicates import VOCABULARY
from logic_envs.core import scene
from logic_envs.core.scene import Area, Box, Hotspot, Label, Shape, View

Tower = list[int]
"""The blocks of a tower, from bottom to top."""
TowerRow = list[Tower]
"""One row of towers, from left to right. An empty tower is a gap."""

# Up to this size, every block has a fixed column, so towers do not shift between frames.
_MAX_FIXED_COLUMNS = 12
_MAX_BLOCK_WIDTH = 84
_TABLE_HEIGHT = 0.5


def iter_shapes(state: np.ndarray) -> Iterator[Shape]:
    size, (current, goal) = int(state[0]), _get_arrangements(state)
    panels, left, right = scene.make_panels()
    columns = (
        size
        if size <= _MAX_FIXED_COLUMNS
        else max(_MAX_FIXED_COLUMNS, math.ceil(2 * math.sqrt(size)))
    )
    width = min(left.width / columns, _MAX_BLOCK_WIDTH)
    colours = {
        block: scene.PALETTE[index % len(scene.PALETTE)]
        for index, tower in enumerate(goal)
        for block in tower
    }
    placed = VOCABULARY.facts(state[None])["placed"][0]

    yield from panels
    yield Hotspot(left, TABLE)
    for panel, towers in ((left, current), (right, goal)):
        rows = _wrap_towers(towers, size, columns)
        height = min(width, panel.height / _compute_height(rows))
        text_size = min(0.7 * height, 0.5 * width, 1.2 * width / len(str(size)))
        for item, area in _iter_areas(rows, panel, columns, width, height):
            if item == TABLE:
                yield Box(area, scene.GREY, area.height / 4)
                yield Label("table 0", area.centre, min(0.8 * area.height, 14), scene.WHITE)
                continue
            solid = panel is right or placed[item]
            yield from scene.make_object_shapes(
                area, height / 7, colours[item], solid=solid, number=item, size=text_size
            )
            if panel is left:
                yield Hotspot(area, item)


def render_text(state: np.ndarray) -> str:
    current, goal = (
        [" ".join(map(str, [TABLE, "|", *tower])) for tower in towers]
        for towers in _get_arrangements(state)
    )
    width = max(map(len, current)) + 4
    pairs = zip_longest(["Now", *current], ["Goal", *goal], fillvalue="")
    rows = [f"{left:{width}}{right}".rstrip() for left, right in pairs]
    return "\n".join(["Each line is a tower, from the table (0) up.", *rows])


def _get_arrangements(state: np.ndarray) -> tuple[list[Tower], list[Tower]]:
    supports = to_options(state)
    return _build_towers(supports["start"]), _build_towers(supports["goal"])


def _build_towers(supports: list[int]) -> list[Tower]:
    pairs = list(enumerate(supports, start=1))
    above = {support: block for block, support in pairs}
    towers = [[block] for block, support in pairs if support == TABLE]
    for tower in towers:
        while tower[-1] in above:
            tower.append(above[tower[-1]])
    return towers


def _wrap_towers(towers: list[Tower], size: int, columns: int) -> list[TowerRow]:
    """Wrap the towers into rows of at most `columns` towers."""
    if size <= _MAX_FIXED_COLUMNS:
        by_base = {tower[0]: tower for tower in towers}
        return [[by_base.get(block, []) for block in range(1, size + 1)]]
    # Single blocks go last, which minimises the height of the extra rows.
    ordered = sorted(towers, key=lambda tower: len(tower) == 1)
    return [ordered[start : start + columns] for start in range(0, len(ordered), columns)]


def _compute_height(rows: list[TowerRow]) -> float:
    """Return the total height of `rows`, in block heights."""
    return sum(max(map(len, row)) + 2 * _TABLE_HEIGHT for row in rows)


def _iter_areas(
    rows: list[TowerRow], panel: Area, columns: int, width: float, height: float
) -> Iterator[tuple[int, Area]]:
    """Yield the area of each block and of each row's table segment."""
    left, floor = panel.centre[0] - columns * width / 2, panel.bottom
    gap, thickness = min(width, height) / 22, min(_TABLE_HEIGHT * height, 24)
    for row in reversed(rows):
        surface = floor - thickness
        yield TABLE, Area(panel.left, surface + gap, panel.width, thickness)
        for column, tower in enumerate(row):
            for level, block in enumerate(tower, start=1):
                cell = Area(left + column * width, surface - level * height, width, height)
                yield block, cell.shrunk(gap)
        floor -= _compute_height([row]) * height


VIEW = View(iter_shapes, render_text)

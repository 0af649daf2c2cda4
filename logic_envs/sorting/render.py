"""Each bar shows its value above and its position below. Placed values are green."""

import math
from collections.abc import Iterator

import numpy as np

from logic_envs.core import scene
from logic_envs.core.scene import Area, Box, Hotspot, Label, Shape, View
from logic_envs.sorting.instances import to_options

# Longer arrays wrap into rows, so that every bar stays wide enough for its labels.
_BARS_PER_ROW = 20
_MAX_BAR_WIDTH = 84


def iter_shapes(state: np.ndarray) -> Iterator[Shape]:
    values = to_options(state)["start"]
    panels, left, right = scene.make_panels()
    yield from panels
    for position, cell in enumerate(_iter_cells(left, len(values))):
        yield from _iter_bar_shapes(cell, position, values[position], len(values))
        yield Hotspot(cell, position)
    for position, cell in enumerate(_iter_cells(right, len(values))):
        yield from _iter_bar_shapes(cell, position, position, len(values))


def render_text(state: np.ndarray) -> str:
    values = to_options(state)["start"]
    width = len(str(len(values) - 1)) + 1
    paragraphs = []
    for start in range(0, len(values), _BARS_PER_ROW):
        positions = range(start, min(start + _BARS_PER_ROW, len(values)))
        rows = {"Position": positions, "Now": [values[i] for i in positions], "Goal": positions}
        lines = [f"{name:9}" + "".join(f"{n:{width}}" for n in row) for name, row in rows.items()]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def _iter_cells(panel: Area, size: int) -> Iterator[Area]:
    rows = min(math.ceil(size / _BARS_PER_ROW), math.ceil(math.sqrt(size / 4)))
    columns = math.ceil(size / rows)
    width, height = min(panel.width / columns, _MAX_BAR_WIDTH), panel.height / rows
    left = panel.centre[0] - columns * width / 2
    for position in range(size):
        row, column = divmod(position, columns)
        yield Area(left + column * width, panel.top + row * height, width, height)


def _iter_bar_shapes(cell: Area, position: int, value: int, size: int) -> Iterator[Shape]:
    text_size = min(22, 1.1 * cell.width / max(2, len(str(size - 1))))
    line_height = 1.6 * text_size
    floor, middle = cell.bottom - line_height, cell.centre[0]
    height = (cell.height - 2 * line_height) * (0.04 + 0.96 * (value + 1) / size)
    bar = Area(middle - 0.43 * cell.width, floor - height, 0.86 * cell.width, height)
    if value == position:
        yield Box(bar, scene.GREEN, cell.width / 10)
    else:
        yield Box(bar, scene.blend_with_white(scene.BLUE), cell.width / 10, outline=scene.BLUE)
    yield Label(str(value), (middle, bar.top - 0.45 * line_height), text_size)
    yield Label(str(position), (middle, floor + 0.45 * line_height), 0.8 * text_size, scene.GREY)


VIEW = View(iter_shapes, render_text)

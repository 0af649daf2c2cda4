"""Draw a tree as an image, with the goal on the left and children right of their parent."""

from __future__ import annotations

import io
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from logic_reward.rules.text import formatting
from logic_reward.rules.text.outline import Branch, Heading, build_outline
from logic_reward.rules.tree import Node, Tree

# Lengths are in points. The font is monospaced and ships with matplotlib.
_FONT_SIZE, _CHARACTER_WIDTH, _LINE_HEIGHT = 10, 6.05, 14
_PADDING, _HORIZONTAL_GAP, _VERTICAL_GAP, _MARGIN = 8, 36, 12, 14
_MAX_LINE_LENGTH, _MAX_FOOTER_LENGTH = 44, 100
_DPI, _MAX_PIXELS = 200, 8000
_TEXT_COLOUR = "#1c2430"
_MUTED_COLOUR = "#5b6675"
_ACCENT_COLOUR = "#1f5fa8"
_FILL_COLOUR = "#f2f6fb"
# Names are drawn verbatim and remain text in an SVG, whose element ids are deterministic.
_STYLE = {
    "font.family": ["DejaVu Sans Mono", "monospace"],
    "font.size": _FONT_SIZE,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tree",
}

Line = tuple[str, str]
"""A line of text and its colour."""


@dataclass
class _Box:
    lines: list[Line]
    children: list[_Box] = field(default_factory=list)

    @property
    def width(self) -> float:
        return _measure_width(self.lines) + 2 * _PADDING

    @property
    def height(self) -> float:
        return len(self.lines) * _LINE_HEIGHT + 2 * _PADDING

    @property
    def subtree_width(self) -> float:
        """The width of the box and all its descendants."""
        return self.width + max(
            (_HORIZONTAL_GAP + child.subtree_width for child in self.children), default=0
        )

    @property
    def subtree_height(self) -> float:
        """The height of the box and all its descendants, including the vertical gap."""
        return max(
            self.height + _VERTICAL_GAP, sum(child.subtree_height for child in self.children)
        )


def render_image(tree: Tree, image_format: str) -> bytes:
    """Return `tree` as the bytes of an image in `image_format`, `"png"` or `"svg"`."""
    with matplotlib.style.context(["default", _STYLE]):
        figure, buffer = _build_figure(tree), io.BytesIO()
        dpi = min(_DPI, _MAX_PIXELS / figure.get_size_inches().max())
        figure.savefig(buffer, format=image_format, dpi=dpi, metadata={"Date": None})
    return buffer.getvalue()


def _build_figure(tree: Tree) -> Figure:
    roots = list(map(_build_box, build_outline(tree)))
    footer = [
        line
        for entry in (*formatting.format_footer(tree), *formatting.describe_outputs(tree))
        for line in _wrap_line(entry, _MUTED_COLOUR, _MAX_FOOTER_LENGTH)
    ]
    width = max([_measure_width(footer), *(root.subtree_width for root in roots)]) + 2 * _MARGIN
    height = sum(root.subtree_height for root in roots) + len(footer) * _LINE_HEIGHT + 2 * _MARGIN
    figure = Figure(figsize=(width / 72, height / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    top: float = _MARGIN
    for root in roots:
        _draw_box(axes, root, _MARGIN, top)
        top += root.subtree_height
    _draw_lines(axes, footer, _MARGIN, top)
    return figure


def _build_box(branch: Branch) -> _Box:
    content = branch.content
    lines = (
        [(formatting.format_heading(content), _ACCENT_COLOUR)]
        if isinstance(content, Heading)
        else _iter_node_lines(content)
    )
    wrapped = [line for entry in lines for line in _wrap_line(*entry)]
    return _Box(wrapped, list(map(_build_box, branch.children)))


def _iter_node_lines(node: Node) -> Iterator[Line]:
    if node.effect:
        yield f"for {formatting.format_head(node.effect.head)}", _ACCENT_COLOUR
    yield f"do  {formatting.format_atom(node.rule.action)}", _TEXT_COLOUR
    for index, literal in enumerate(node.rule.literals):
        keyword = "" if literal.atom.numeric else "and " if index else "if  "
        yield keyword + formatting.format_literal(literal), _TEXT_COLOUR
    share = f", {node.share:.0%} of steps" if node.share and not node.support else ""
    yield f"weight {formatting.format_number(node.weight)}{share}", _MUTED_COLOUR
    yield from ((line, _MUTED_COLOUR) for line in formatting.describe_support(node))
    if node.effect and not node.support:
        yield formatting.format_effect(node.effect), _MUTED_COLOUR


def _wrap_line(line: str, colour: str, max_length: int = _MAX_LINE_LENGTH) -> list[Line]:
    # No-break spaces keep a sign and a coefficient with their feature.
    joined = re.sub(r"(?<= [-+*]) | (?=\* )", "\xa0", line)
    parts = textwrap.wrap(joined, max_length, subsequent_indent="    ")
    return [(part.replace("\xa0", " "), colour) for part in parts]


def _measure_width(lines: list[Line]) -> float:
    def count_cells(line: str) -> int:
        return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in line)

    return _CHARACTER_WIDTH * max(count_cells(line) for line, _ in lines)


def _draw_box(axes: Axes, box: _Box, left: float, top: float) -> None:
    """Draw a box and its descendants in the band that starts at `top`."""
    middle, right = top + box.subtree_height / 2 - _VERTICAL_GAP / 2, left + box.width
    corner = left, middle - box.height / 2
    style = "round,pad=0,rounding_size=5"
    axes.add_patch(
        FancyBboxPatch(corner, box.width, box.height, style, fc=_FILL_COLOUR, ec=_ACCENT_COLOUR)
    )
    _draw_lines(axes, box.lines, left + _PADDING, corner[1] + _PADDING)
    top += (box.subtree_height - sum(child.subtree_height for child in box.children)) / 2
    for child in box.children:
        level = top + child.subtree_height / 2 - _VERTICAL_GAP / 2
        elbow_x = right + _HORIZONTAL_GAP / 2
        path = [right, elbow_x, elbow_x, right + _HORIZONTAL_GAP], [middle, middle, level, level]
        axes.plot(*path, color=_ACCENT_COLOUR, linewidth=1)
        _draw_box(axes, child, right + _HORIZONTAL_GAP, top)
        top += child.subtree_height


def _draw_lines(axes: Axes, lines: list[Line], left: float, top: float) -> None:
    for row, (line, colour) in enumerate(lines):
        axes.text(left, top + (row + 0.75) * _LINE_HEIGHT, line, color=colour)

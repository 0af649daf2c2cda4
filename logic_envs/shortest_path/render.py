"""The current node and its edges are drawn in orange, and the target in green."""

import math
from collections.abc import Iterator

import numpy as np

from logic_envs.core import scene
from logic_envs.core.scene import Area, Hotspot, Label, Line, Point, Shape, View
from logic_envs.shortest_path import dynamics
from logic_envs.shortest_path.layout import compute_layout

_MAX_RADIUS = 26


def iter_shapes(state: np.ndarray) -> Iterator[Shape]:
    edges, current, target = _decode_state(state)
    panels, left, right = scene.make_panels(state_fraction=0.85)
    radius = min(_MAX_RADIUS, 112 / math.sqrt(len(edges)))
    content_area = left.shrunk(radius + 4)
    coordinates = compute_layout(
        edges, content_area.width, content_area.height, spacing=3.4 * radius
    )
    points = [
        (content_area.left + coordinate.real, content_area.top + coordinate.imag)
        for coordinate in coordinates.tolist()
    ]

    yield from panels
    edge_colour = scene.blend_with_white(scene.GREY, 0.6 if edges.sum() < 300 else 0.3)
    for first, second in np.argwhere(np.triu(edges)).tolist():
        yield Line(points[first], points[second], edge_colour, max(1, radius / 13))
    for end, colour in (
        (target, scene.blend_with_white(scene.GREEN, 0.6)),
        (current, scene.ORANGE),
    ):
        for other in np.flatnonzero(edges[end]):
            yield Line(points[end], points[other], colour, max(1.5, radius / 8))
    for node, point in enumerate(points):
        colour = scene.GREEN if node == target else scene.GREY
        if node != target and (node == current or edges[current, node]):
            colour = scene.ORANGE
        if node == current:
            yield scene.Box(
                _make_square(point, 1.3 * radius), scene.WHITE, 2 * radius, scene.ORANGE
            )
        yield from _make_node_shapes(point, radius, colour, node, solid=node in (current, target))
        yield Hotspot(_make_square(point, radius), node)
    yield Label("reach", (right.centre[0], right.centre[1] - 2 * _MAX_RADIUS), 17)
    yield from _make_node_shapes(right.centre, _MAX_RADIUS, scene.GREEN, target, solid=True)


def render_text(state: np.ndarray) -> str:
    edges, current, target = _decode_state(state)
    marks = {target: "*", current: ">"}
    width = len(str(len(edges) - 1))
    lines = [
        f"{marks.get(node, ' ')} {node:{width}}: {' '.join(map(str, np.flatnonzero(row)))}".rstrip()
        for node, row in enumerate(edges)
    ]
    status = f"Now at {current} (>). Goal: reach {target} (*)."
    return "\n".join(["Each line is a node and its neighbours.", *lines, status])


def _decode_state(state: np.ndarray) -> tuple[np.ndarray, int, int]:
    edges = dynamics.get_adjacency(state[None])[0, : state[0], : state[0]]
    return edges, int(state[dynamics.CURRENT]), int(state[dynamics.TARGET])


def _make_square(point: Point, radius: float) -> Area:
    return Area(point[0] - radius, point[1] - radius, 2 * radius, 2 * radius)


def _make_node_shapes(
    point: Point, radius: float, colour: scene.Colour, node: int, solid: bool
) -> list[Shape]:
    area = _make_square(point, radius)
    return scene.make_object_shapes(
        area, radius, colour, solid=solid, number=node, size=0.95 * radius
    )


VIEW = View(iter_shapes, render_text)

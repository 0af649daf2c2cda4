from itertools import pairwise

import numpy as np
import pytest

from logic_envs.shortest_path.layout import compute_layout


def make_graph(size, pairs):
    edges = np.zeros((size, size), dtype=bool)
    for first, second in pairs:
        edges[first, second] = edges[second, first] = True
    return edges


def test_path_graph_is_laid_out_in_order():
    order = [3, 0, 4, 1, 2]
    points = compute_layout(make_graph(5, pairwise(order)), 400, 200, 30)
    assert list(points.real.argsort()) in (order, order[::-1])


@pytest.mark.parametrize(
    "edges",
    [
        make_graph(12, [(0, k) for k in range(1, 12)]),
        make_graph(12, [(0, 1)]),
        ~np.eye(12, dtype=bool),
    ],
    ids=["star", "scattered", "complete"],
)
def test_nodes_with_same_neighbours_are_separated(edges):
    points = compute_layout(edges, 400, 200, 30)
    assert np.abs(points[:, None] - points)[np.triu_indices(12, 1)].min() > 25

"""Compute node coordinates from the edges, since a state stores no coordinates."""

from functools import lru_cache

import numpy as np

from logic_envs.shortest_path.dynamics import compute_distances

_ITERATIONS = 60


def compute_layout(edges: np.ndarray, width: float, height: float, spacing: float) -> np.ndarray:
    """Return a point `x + iy` per node within the rectangle, roughly `spacing` or more apart."""
    return _compute_cached_layout(edges.astype(bool).tobytes(), len(edges), width, height, spacing)


@lru_cache(maxsize=16)
def _compute_cached_layout(
    edges: bytes, size: int, width: float, height: float, spacing: float
) -> np.ndarray:
    points = _embed_distances(
        _compute_pairwise_distances(np.frombuffer(edges, dtype=bool).reshape(size, size))
    )
    # Rotate the principal axis to the horizontal.
    points = points * np.exp(-0.5j * np.angle((points**2).sum()))
    points = _scale_to_extent(points.real, width) + 1j * _scale_to_extent(points.imag, height)
    for _ in range(_ITERATIONS):
        lengths, directions = _compute_offsets(points)
        points = points + (directions * np.maximum(spacing - lengths, 0)).sum(axis=1) / 3
        points = points.real.clip(0, width) + 1j * points.imag.clip(0, height)
    return points


def _compute_pairwise_distances(edges: np.ndarray) -> np.ndarray:
    """Return all-pairs distances. Disconnected pairs get the maximum finite distance plus 1."""
    hops = compute_distances(edges[None], np.eye(len(edges), dtype=bool)[None], len(edges))[0]
    return np.minimum(hops, hops[hops <= len(edges)].max() + 1)


def _embed_distances(distances: np.ndarray) -> np.ndarray:
    """Embed `distances` in the plane by classical scaling and stress majorisation."""
    size = len(distances)
    centring = np.eye(size) - 1 / size
    eigenvalues, eigenvectors = np.linalg.eigh(-centring @ distances**2.0 @ centring / 2)
    y, x = (eigenvectors[:, -2:] * np.sqrt(np.abs(eigenvalues[-2:]))).T
    # Add jitter, because nodes with the same neighbours would coincide and never separate.
    points = x + 1j * y + 0.1 * np.exp(2.4j * np.arange(size))
    weights = 1 / np.maximum(distances, 1) ** 2.0
    for _ in range(_ITERATIONS):
        targets = points + distances * _compute_offsets(points)[1]
        points = (weights * targets).sum(axis=1) / weights.sum(axis=1)
    return points - points.mean()


def _compute_offsets(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `[m, m]` distances, and unit vectors from each column's node to the row's."""
    offsets = points[:, None] - points
    lengths = np.abs(offsets)
    return lengths, offsets / np.maximum(lengths, 1e-9)


def _scale_to_extent(values: np.ndarray, extent: float) -> np.ndarray:
    """Scale `values` to 0..extent, limiting the factor so that collinear points stay so."""
    middle = (values.max() + values.min()) / 2
    return extent * (0.5 + (values - middle) / max(np.ptp(values), 1.5))

"""Sample a map of coloured objects, and compute each cell's observation and reward."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

COLOURS = ("red", "blue")
MAX_DISTANCE = 10
"""A greater distance is observed as this one."""
FEATURE_NAMES = (
    "row",
    "column",
    *(f"{part}_{colour}" for part in ("outer", "inner") for colour in COLOURS),
)
_OBJECTS_PER_CELL = 0.05


@dataclass(frozen=True, eq=False)
class ObjectMap:
    """A square grid with K objects."""

    size: int
    positions: np.ndarray
    """`[K, 2]`: each object's row and column."""
    colours: np.ndarray
    """`[K, 2]`: the indices of each object's outer and inner colour."""

    @cached_property
    def observations(self) -> np.ndarray:
        """`[size, size, 6]`: each cell's position, then its distances to the nearest objects."""
        cells = np.moveaxis(np.indices((self.size, self.size)), 0, -1)
        distances = np.ceil(np.linalg.norm(cells[:, :, None] - self.positions, axis=-1))
        nearest = [
            distances[:, :, part == colour].min(axis=-1, initial=MAX_DISTANCE)
            for part in self.colours.T
            for colour in range(len(COLOURS))
        ]
        return np.dstack([cells, *nearest]).astype(np.int64)

    @cached_property
    def rewards(self) -> np.ndarray:
        """`[size, size]`: within 3 of outer red, +1 if within 2 of outer blue, and else -1."""
        red, blue = self.observations[..., 2], self.observations[..., 3]
        return np.where(red <= 3, np.where(blue <= 2, 1.0, -1.0), 0.0)


def sample_map(size: int, seed: int) -> ObjectMap:
    """Put objects with uniformly random colours on distinct random cells."""
    rng, count = np.random.default_rng(seed), max(2, round(_OBJECTS_PER_CELL * size**2))
    positions = np.column_stack(np.divmod(rng.choice(size**2, count, replace=False), size))
    return ObjectMap(size, positions, rng.integers(len(COLOURS), size=(count, 2)))

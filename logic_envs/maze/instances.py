"""The walls and the start positions."""

from typing import Any

import numpy as np

from logic_envs.maze.dynamics import Point, Wall

LEFT_WALL: Wall = (-1.0, 0.3)
RIGHT_WALL: Wall = (-0.3, 1.0)


def sample_start(rng: np.random.Generator) -> Point:
    """Return a uniform position in the square."""
    return rng.uniform(-1, 1), rng.uniform(-1, 1)


def parse_pair(name: str, value: Any) -> tuple[float, float]:
    """Return `value` as two coordinates, or raise `ValueError`."""
    array = np.asarray(value)
    if array.shape != (2,) or array.dtype.kind not in "iuf" or not all(abs(array) <= 1):
        raise ValueError(f"{name} must be two numbers from -1 to 1, got {value!r}.")
    return float(array[0]), float(array[1])


def parse_wall(value: Any) -> Wall:
    left, right = parse_pair("wall", value)
    if left > right or (left, right) == (-1, 1):
        raise ValueError(f"wall must be (left, right) and leave an opening, got {value!r}.")
    return left, right

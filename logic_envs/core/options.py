"""Validate the settings and instances that users pass to an env."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np

Size = int | tuple[int, int] | list[int] | range


class TooLargeError(ValueError):
    """An input exceeds a documented limit."""


def check_count(description: str, count: int, maximum: int) -> None:
    if count > maximum:
        raise TooLargeError(f"There are {count:,} {description}, and the limit is {maximum:,}.")


def describe_value(value: object) -> str:
    """Describe an invalid argument for an error message, without printing a whole data set."""
    return repr(value) if value is None or isinstance(value, str) else f"a {type(value).__name__}"


def parse_size_range(size: Size, limits: tuple[int, int]) -> tuple[int, int]:
    """Return (min, max) for an integer, an inclusive pair or a `range`."""
    bounds: Any = size
    if isinstance(size, range) and size.step == 1:
        bounds = (size.start, size.stop - 1)
    elif not isinstance(size, tuple | list):
        bounds = (size, size)
    if len(bounds) != 2 or not all(map(is_integer, bounds)):
        raise ValueError(f"size must be an integer or a (min, max) pair, got {size!r}.")
    if not limits[0] <= bounds[0] <= bounds[1] <= limits[1]:
        raise ValueError(
            f"size must be from {limits[0]} to {limits[1]}, with min <= max, got {size!r}."
        )
    return int(bounds[0]), int(bounds[1])


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    if not is_integer(value) or not minimum <= value <= maximum:
        raise ValueError(f"{name} must be an integer from {minimum} to {maximum:,}, got {value!r}.")
    return int(value)


def check_probability(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be a probability from 0 to 1, got {value!r}.")
    return float(value)


def check_boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_actions(actions: Any, row_count: int, action_count: int) -> np.ndarray:
    """Validate `actions` and return them as a new `[row_count]` array of action indices."""
    array = np.asarray(actions)
    if array.shape != (row_count,):
        raise ValueError(f"Expected {row_count} actions in a flat array, got shape {array.shape}.")
    message = f"actions must be integers from 0 to {action_count - 1}"
    if array.dtype.kind not in "iu":
        raise ValueError(f"{message}, got an array of {array.dtype}.")
    if (out_of_range := (array < 0) | (array >= action_count)).any():
        raise ValueError(
            f"{message}, got {array[out_of_range][0]} at index {out_of_range.argmax()}."
        )
    return array.astype(np.intp)


def check_keys(
    options: Mapping[str, Any], required: Collection[str], optional: Collection[str] = ()
) -> None:
    if not isinstance(options, Mapping):
        raise ValueError(f"The reset options must be a dict, got {options!r}.")
    if unknown := [key for key in options if key not in (*required, *optional)]:
        known = ", ".join((*required, *optional))
        raise ValueError(f"Unknown reset option {unknown[0]!r}. Valid options: {known}.")
    if missing := [key for key in required if key not in options]:
        raise ValueError(f"Missing reset option {missing[0]!r}. Required: {', '.join(required)}.")


def whole_numbers(name: str, values: Any) -> np.ndarray:
    """Validate a flat list of integers and return it as an int64 array."""
    array = np.asarray(values, dtype=object)
    if array.ndim != 1 or not all(map(is_integer, array)):
        raise ValueError(f"{name} must be a flat list of integers, got {values!r}.")
    try:
        return array.astype(np.int64)
    except OverflowError:
        raise ValueError(f"{name} contains an integer that does not fit in 64 bits.") from None


def check_fits(size: int, capacity: int) -> None:
    if size > capacity:
        raise ValueError(
            f"The instance has size {size}, but the env's maximum size is {capacity}. "
            f"Make the env with size={size}."
        )

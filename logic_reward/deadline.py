"""The time limit of a fit, which every search loop checks."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real

_deadline = ContextVar("deadline", default=math.inf)


@contextmanager
def limit_time(time_limit: float | None) -> Iterator[None]:
    """Set the deadline of the enclosed code to `time_limit` seconds from now, if it is given."""
    is_number = isinstance(time_limit, Real) and not isinstance(time_limit, bool)
    if time_limit is not None and not (is_number and time_limit > 0):
        raise ValueError(f"time_limit must be a positive number of seconds, got {time_limit!r}.")
    token = _deadline.set(min(_deadline.get(), time.monotonic() + (time_limit or math.inf)))
    try:
        yield
    finally:
        _deadline.reset(token)


@contextmanager
def share_remaining_time(share: float) -> Iterator[None]:
    """Give the enclosed stage `share` of the remaining time, so that later stages get some."""
    with limit_time(share * get_remaining_time()):
        yield


def get_remaining_time() -> float:
    """Return the seconds until the deadline. They are positive, so they are a valid limit."""
    return max(_deadline.get() - time.monotonic(), 1e-9)


def is_past_deadline() -> bool:
    return time.monotonic() > _deadline.get()

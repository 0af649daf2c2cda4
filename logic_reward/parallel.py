"""Run independent parts of a fit through joblib, under the fit's time limit."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TypeVar

from threadpoolctl import threadpool_limits

from logic_reward.deadline import get_remaining_time, limit_time

Item = TypeVar("Item")
Result = TypeVar("Result")


def check_n_jobs(n_jobs: object) -> None:
    """Raise unless `n_jobs` follows scikit-learn's convention, in which -1 means every core."""
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral | None) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")


def map_in_parallel(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    *,
    share_time: bool = True,
) -> list[Result]:
    """Return `function` of each item. In a worker, it runs on a copy of its closure.

    With `share_time`, each round of jobs gets an equal share of the remaining time, and one more
    share is left for the caller.
    """
    # The import is slow, and most commands run nothing in parallel.
    from joblib import Parallel, delayed, effective_n_jobs

    job_count = effective_n_jobs(n_jobs)
    time_limit = get_remaining_time() / (share_time * math.ceil(len(items) / job_count) + 1)

    def run_item(item: Item) -> Result:
        with limit_time(time_limit):
            return function(item)

    if job_count == 1:
        return [*map(run_item, items)]

    def run_in_worker(item: Item) -> Result:
        # A single thread makes floating-point sums equal to those of the parent process.
        with threadpool_limits(1):
            return run_item(item)

    return Parallel(n_jobs)(delayed(run_in_worker)(item) for item in items)

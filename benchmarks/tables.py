"""The seeds, summary statistics and Markdown tables that the benchmarks share."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

FIRST_SEED = 100
_RESAMPLES = 10_000


def get_seeds(quick: bool, count: int = 5) -> range:
    """Return the seeds of reported results. Development uses those below `FIRST_SEED`."""
    return range(FIRST_SEED, FIRST_SEED + (1 if quick else count))


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def format_range(values: Iterable[float], format_spec: str = ".1f") -> str:
    """Format the minimum and maximum, or one number if they format identically."""
    value_list = list(values)
    return " to ".join(
        dict.fromkeys(format(value, format_spec) for value in (min(value_list), max(value_list)))
    )


def bootstrap_interval(values: Iterable[float]) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval of the mean. It undercovers for few values."""
    sample = np.sort(list(values))
    means = np.random.default_rng(0).choice(sample, (_RESAMPLES, len(sample))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def format_mean(values: Iterable[float | None], format_spec: str = ".1f") -> str:
    """Format the mean of the non-missing values, with its interval unless that is a point."""
    present = pd.Series(list(values), dtype=float).dropna()
    if present.empty:
        return "-"
    centre, low, high = (
        format(value, format_spec) for value in (present.mean(), *bootstrap_interval(present))
    )
    return centre if low == high else f"{centre} [{low}, {high}]"


def print_pivot(
    results: pd.DataFrame,
    rows: str,
    columns: str,
    format_cell: Callable[[pd.DataFrame], str],
    order: Sequence[object] | None = None,
) -> None:
    """Print a table in which `format_cell` summarises the runs of each row and column."""
    names = order or list(results[columns].unique())
    print_header(rows.capitalize(), *map(str, names), "Seeds")
    for name, runs in results.groupby(rows, sort=False):
        groups = dict(list(runs.groupby(columns)))
        cells = (format_cell(groups[column]) if column in groups else "not run" for column in names)
        print_row(
            name, *cells, format_range((group["seed"].nunique() for group in groups.values()), "d")
        )


def format_outcome(solved: pd.Series, moves: pd.Series) -> str:
    """Format the success rate and the mean moves of solved instances, as in the paper."""
    return f"{format_mean(solved, '.0%')} / {format_mean(moves)}" if solved.notna().any() else "n/a"


def group_runs(
    results: pd.DataFrame, key: str, order: Iterable[str]
) -> list[tuple[str, pd.DataFrame]]:
    """Group the runs by `key` in `order`, sorted by seed, omitting empty groups."""
    groups = dict(list(results.sort_values("seed").groupby(key)))
    return [(value, groups[value]) for value in order if value in groups]


def apply_titles(results: pd.DataFrame, key: str, titles: Mapping[str, str]) -> pd.DataFrame:
    """Replace the values of `key` with `titles`, and sort the runs in that order."""
    groups = group_runs(results, key, titles)
    return pd.concat(runs.assign(**{key: titles[name]}) for name, runs in groups)

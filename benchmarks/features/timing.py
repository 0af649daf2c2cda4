"""Time each feature in a subprocess, and print the command and Python tables."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks import tables
from benchmarks.experiments import Cell, Experiment, Options
from benchmarks.features.catalogue import FEATURES, PRELUDE, Feature
from benchmarks.features.inputs import get_input_path
from benchmarks.processes import Usage, measure_command, measure_statement

_COMMAND = (sys.executable, "-m", "logic_reward.cli")
_SCALES = {"small": "Small", "usual": "Usual", "x10": "Ten times"}
_INTERFACES = {"command": "Command", "python": "Python"}


@dataclass(frozen=True)
class _Placeholders:
    """The values of the catalogue's placeholders, for a cell that runs in `directory`."""

    options: Options
    seed: int
    size: int
    directory: Path

    def __getitem__(self, name: str) -> object:
        data = self.options.data
        values = {"n": self.size, "seed": self.seed, "data": data and data.resolve()}
        if name in values:
            return values[name]
        if name not in FEATURES:
            return get_input_path(Path(_get_root().name), name, self.size, self.seed)
        size = _get_model_size(FEATURES[name], self.options)
        if not (path := _get_model_path(name, size, self.seed)).exists():
            _measure_statement(name, replace(self, size=size))
        # A copy, since the `rename` subcommand modifies its model.
        return shutil.copytree(path, self.directory / name)


@cache
def _get_root() -> TemporaryDirectory[str]:
    """Return the directory of the inputs and models, which is deleted when the process exits."""
    return TemporaryDirectory()


def _get_model_path(name: str, size: int, seed: int) -> Path:
    return Path(_get_root().name, f"{name}-{size}-{seed}")


def _get_model_size(feature: Feature, options: Options) -> int:
    return feature.sizes[0] if options.quick else _get_sizes(feature)["usual"]


def _get_sizes(feature: Feature) -> dict[str, int]:
    return dict(zip(_SCALES if len(feature.sizes) > 1 else ["usual"], feature.sizes, strict=True))


def _iter_cells(options: Options) -> Iterator[Cell]:
    for name, feature in FEATURES.items():
        if ("{data}" in feature.command and not options.data) or (
            options.quick and feature.is_slow
        ):
            continue
        for scale in list(_get_sizes(feature))[: 1 if options.quick else None]:
            if feature.statement:
                yield {"feature": name, "way": "python", "scale": scale}
            if feature.command and (
                scale == "usual" or not (feature.is_slow and feature.statement)
            ):
                yield {"feature": name, "way": "command", "scale": scale}


def _measure_cell(options: Options, seed: int, feature: str, way: str, scale: str) -> Usage:
    with TemporaryDirectory() as directory:
        values = _Placeholders(options, seed, _get_sizes(FEATURES[feature])[scale], Path(directory))
        if way == "python":
            usage = _measure_statement(feature, values)
        else:
            arguments = (word.format_map(values) for word in FEATURES[feature].command.split())
            usage = measure_command([*_COMMAND, *arguments], values.directory)
    return {key: round(value, 3) for key, value in usage.items()}


def _measure_statement(name: str, values: _Placeholders) -> Usage:
    """Measure the feature's statement, and keep the model that it fits for the other features."""
    feature, path = FEATURES[name], _get_model_path(name, values.size, values.seed)
    has_model = feature.statement.startswith("model = ")
    return measure_statement(
        PRELUDE + feature.setup.format_map(values),
        feature.statement.format_map(values),
        f"model.save({str(path)!r}, overwrite=True)" if has_model else "",
        values.directory,
    )


def _print_report(results: pd.DataFrame, _: Path) -> None:
    for way, runs in tables.group_runs(results, "way", _INTERFACES):
        scales = [scale for scale in _SCALES if scale in set(runs["scale"])]
        tables.print_header(_INTERFACES[way], "Sizes", *(_SCALES[scale] for scale in scales))
        for name, feature_runs in tables.group_runs(runs, "feature", FEATURES):
            feature, usage = (
                FEATURES[name],
                feature_runs.groupby("scale")[["cpu", "peak"]].median(),
            )
            sizes = (
                f"{size:,}" for scale, size in _get_sizes(feature).items() if scale in usage.index
            )
            tables.print_row(
                feature.title,
                f"{'; '.join(sizes)} {feature.unit}" if feature.unit else "",
                *(
                    _format_usage(*usage.loc[scale]) if scale in usage.index else ""
                    for scale in scales
                ),
            )


def _format_usage(cpu: float, peak: float) -> str:
    digits = 1 if cpu >= 1 else 2
    return f"{cpu:.{digits}f} / {peak:,.0f}"


EXPERIMENT = Experiment(_iter_cells, _measure_cell, _print_report, seed_count=1)

import pandas as pd
import pytest

from logic_reward.data.logs import read_log

KEYS = {"episode": "stay", "time": "hour", "action": "drug"}


@pytest.fixture
def read(tmp_path):
    """Return a function that reads text as the file log.csv, and any other source directly."""

    def read_source(source, **options):
        if isinstance(source, str):
            source = source.encode()
        if isinstance(source, bytes):
            (tmp_path / "log.csv").write_bytes(source)
            source = tmp_path / "log.csv"
        return read_log(source, **KEYS | options)

    return read_source


@pytest.fixture
def read_columns(read):
    """Return a function that reads a one-episode file with the given columns."""

    def read_columns(columns, separator=",", **options):
        rows = len(next(iter(columns.values())))
        frame = pd.DataFrame({"stay": "a", "hour": range(rows), "drug": "none"} | columns)
        return read(frame.to_csv(index=False, sep=separator), **options)

    return read_columns


@pytest.fixture
def to_lists():
    """Return a function that converts a log to lists, with None for missing values."""

    def to_list(values):
        return [None if pd.isna(value) else value for value in values]

    def to_lists(log):
        return {
            "episode": log.episode.tolist(),
            "order": log.order.tolist(),
            "action": to_list(log.action),
        } | {name: to_list(values) for name, values in log.columns.items()}

    return to_lists

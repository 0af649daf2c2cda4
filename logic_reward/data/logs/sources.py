"""Selecting the reader for a log's source, and validating the format options."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict, cast

import pandas as pd

from logic_reward.data.logs.concatenation import concatenate_tables
from logic_reward.data.logs.dataframes import read_dataframe, read_parquet
from logic_reward.data.logs.delimited import read_delimited
from logic_reward.data.logs.layout import Keys
from logic_reward.data.logs.names import fold_name
from logic_reward.data.logs.parquet import ParquetDataset, ParquetRows
from logic_reward.data.logs.roles import FILE_COLUMN
from logic_reward.data.logs.table import ColumnSelector, Table

SingleSource: TypeAlias = pd.DataFrame | str | os.PathLike[str] | ParquetRows
LogSource: TypeAlias = SingleSource | Sequence[SingleSource]

_UNSUPPORTED_SUFFIX = r"\.(xlsb?|ods|numbers|jsonl?|zip|bz2|xz)"


class FormatOptions(TypedDict, total=False):
    """Options that resolve an ambiguous source. None is equivalent to omitting an option.

    Attributes:
        sheet: The sheet to read, if several sheets of a workbook have the key columns.
        decimal: The decimal mark, if values such as 1.234 or 1,234 are ambiguous.
        day_first: Whether the day precedes the month in dates such as 01/02/2024 and 01022024.
        time_order: How to order an episode whose times could wrap around or be compact dates:
            `"value"` sorts the times as they are, and `"row"` keeps the order of the rows.
        encoding: A text file's encoding, if it is not UTF-8.
    """

    sheet: str | None
    decimal: Literal[".", ","] | None
    day_first: bool | None
    time_order: Literal["value", "row"] | None
    encoding: str | None


def open_table(
    source: LogSource, keys: Keys, options: FormatOptions, select_columns: ColumnSelector = list
) -> Table:
    """Read at least the selected columns of `source`. A file's suffix determines its format."""
    _check_options(options)
    if not (sources := list_sources(source)):
        raise ValueError("The list of log files is empty.")
    tables: dict[str, Table] = {}
    for number, part in enumerate(sources, start=1):
        name = str(part) if isinstance(part, str | os.PathLike) else f"table {number}"
        if name in tables:
            raise ValueError(f"The file {name} is listed twice.")
        try:
            table = tables[name] = _read_source(part, keys, options, select_columns)
        except ValueError as error:
            raise error if len(sources) == 1 else ValueError(f"{name}: {error}") from None
        if FILE_COLUMN in keys.names and FILE_COLUMN not in map(fold_name, table.columns):
            table.columns[FILE_COLUMN] = pd.Series(name, table.index)
    table = concatenate_tables(tables) if len(tables) > 1 else table
    return replace(table, time_order=options.get("time_order"))


def list_sources(source: LogSource) -> list[SingleSource]:
    return list(source) if isinstance(source, list | tuple) else [cast(SingleSource, source)]


def is_parquet_source(path: Path) -> bool:
    """Return whether `path` has a Parquet suffix, or is a directory of Parquet parts."""
    return path.suffix.lower() in (".parquet", ".pq") or any(path.rglob("*.parquet"))


def _read_source(
    source: SingleSource, keys: Keys, options: FormatOptions, select_columns: ColumnSelector
) -> Table:
    if isinstance(source, pd.DataFrame):
        _reject_options(options, ("sheet", "encoding"), "a DataFrame")
        return read_dataframe(source, keys)
    if isinstance(source, ParquetRows):
        _reject_options(options, ("sheet", "encoding"), "Parquet")
        return read_parquet(source, keys)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"A log must be a DataFrame or a path, or a list of them, not {type(source).__name__}."
        )
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if is_parquet_source(path):
        return _read_source(ParquetDataset(path).read_rows(), keys, options, select_columns)
    if path.is_dir() or re.fullmatch(_UNSUPPORTED_SUFFIX, suffix):
        raise ValueError(f"Cannot read {path}. Give a CSV, gzipped CSV, Parquet or .xlsx file.")
    if suffix in (".xlsx", ".xlsm"):
        # openpyxl is slow to import, and few logs need it.
        from logic_reward.data.logs.excel import read_excel

        _reject_options(options, ("encoding",), "an Excel workbook")
        return read_excel(path, keys, options.get("sheet"), select_columns)
    _reject_options(options, ("sheet",), "a text file")
    return read_delimited(path, keys, options.get("encoding") or "utf-8-sig", select_columns)


def _reject_options(options: FormatOptions, names: tuple[str, ...], source_type: str) -> None:
    for name in names:
        if (value := options.get(name)) is not None:
            raise ValueError(f"{name}={value!r} does not apply to {source_type}. Remove it.")


def _check_options(options: FormatOptions) -> None:
    allowed = list(FormatOptions.__annotations__)
    if unknown := sorted(set(options) - set(allowed)):
        raise TypeError(f"There is no option {unknown[0]!r}. The format options are {allowed}.")
    if options.get("decimal") not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {options['decimal']!r}.")
    if options.get("day_first") not in (None, True, False):
        raise ValueError(f"day_first must be True or False, not {options['day_first']!r}.")
    if options.get("time_order") not in (None, "value", "row"):
        raise ValueError(f"time_order must be 'value' or 'row', not {options['time_order']!r}.")
    try:
        "a".encode(options.get("encoding") or "utf-8")
    except LookupError:
        raise ValueError(f"There is no encoding {options['encoding']!r}.") from None

"""Locate the tables of a MIMIC directory, and stream them in blocks."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logic_reward.data.logs.csv_parser import BLOCK_SIZE, open_csv

_SUBDIRECTORIES = ("core", "hosp", "icu", "derived")
# MIMIC-III column names, with their MIMIC-IV equivalents.
_COLUMN_ALIASES = {"icustay_id": "stay_id", "icd9_code": "icd_code"}
_TIME_COLUMNS = (
    *("dob", "admittime", "intime", "outtime"),
    *("charttime", "storetime", "starttime", "endtime"),
)
_TEXT_COLUMNS = (
    *("icd_code", "dbsource", "amountuom"),
    *("stopped", "statusdescription", "anchor_year_group"),
)


@dataclass(frozen=True)
class MimicTable:
    """Selected columns of one file. `headers` maps each column to its spelling in the file."""

    name: str
    path: Path
    headers: dict[str, str]

    def iter_matching_blocks(
        self, column: str, values: Collection[float]
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows whose `column` holds one of `values`, one block at a time."""
        value_set = pa.array(values, pa.float64())
        for block in self._iter_blocks():
            if (matches := block.filter(pc.is_in(block[column], value_set))).num_rows:
                yield matches.to_pandas()

    def read_rows(self) -> pd.DataFrame:
        """Read all rows that are not blank."""
        blocks = list(self._iter_blocks())
        if not blocks:
            raise ValueError(f"{self.path} has a header and no rows.")
        return pa.Table.from_batches(blocks).to_pandas().dropna(how="all")

    def read_indexed(self, key: str, nullable_columns: Sequence[str] = ()) -> pd.DataFrame:
        """Read all rows, indexed by the unique column `key`."""
        rows = self.read_rows()
        for column, is_blank in rows.drop(columns=list(nullable_columns)).isna().items():
            if is_blank.any():
                raise ValueError(f"{self.path}: {column} is blank in row {is_blank.idxmax() + 2}.")
        if (duplicates := rows[key][rows[key].duplicated()]).size:
            raise ValueError(f"{self.path} lists {key} {duplicates.iloc[0]:.0f} twice.")
        return rows.set_index(key).sort_index()

    def join_to(self, left: pd.DataFrame, key: str) -> pd.DataFrame:
        """Add this table's columns to `left`, whose every `key` must be in this table."""
        rows = self.read_indexed(key)
        if (missing := left[key][~left[key].isin(rows.index)]).size:
            raise ValueError(
                f"{self.path} lacks {key} {missing.iloc[0]:.0f}, which another table has. "
                "It may be truncated, or from another release."
            )
        return left.join(rows, on=key)

    def check_first_block(self) -> None:
        next(self._iter_blocks(), None)

    def _iter_blocks(self) -> Iterator[pa.RecordBatch]:
        types = {header: _get_column_type(column) for column, header in self.headers.items()}
        with _open_reader(
            self.path, include_columns=list(types), column_types=types, strings_can_be_null=True
        ) as reader:
            for block in reader:
                yield block.rename_columns(list(self.headers))


class MimicDirectory:
    """A MIMIC-III or MIMIC-IV download. `opened_paths` lists the files of the opened tables."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise NotADirectoryError(
                f"{path} is not a directory. Give the directory of MIMIC's tables."
            )
        self.path = path
        self.opened_paths: list[Path] = []
        children = [child for child in path.iterdir() if child.name.lower() in _SUBDIRECTORIES]
        self._paths = sorted(file for parent in (path, *children) for file in parent.glob("*"))

    @cached_property
    def is_mimic_iii(self) -> bool:
        return "icustay_id" in map(_normalize_header, _read_headers(self._find_file("icustays")))

    def has_table(self, name: str) -> bool:
        return bool(self._list_files(name))

    def open_table(
        self, name: str, columns: Sequence[str], optional_columns: Sequence[str] = ()
    ) -> MimicTable:
        """Check the table's header and first block, so that most errors precede the full read."""
        path = self._find_file(name)
        headers = _read_headers(path)
        present = [_COLUMN_ALIASES.get(key, key) for key in map(_normalize_header, headers)]
        selected = [*columns, *(column for column in optional_columns if column in present)]
        for column in selected:
            if present.count(column) != 1:
                raise ValueError(
                    f"{path} needs one column {column!r} and has {present.count(column)}. Its "
                    f"header is {headers!s:.300}."
                )
        table = MimicTable(name, path, {key: headers[present.index(key)] for key in selected})
        table.check_first_block()
        self.opened_paths.append(path)
        return table

    def _list_files(self, name: str) -> list[Path]:
        names = (f"{name}.csv", f"{name}.csv.gz")
        return [path for path in self._paths if path.name.lower() in names and path.is_file()]

    def _find_file(self, name: str) -> Path:
        paths = self._list_files(name)
        if not paths:
            raise FileNotFoundError(
                f"{self.path} has no {name}.csv or {name}.csv.gz, in any letter case, at its top "
                "level or in hosp/ or icu/."
            )
        if paths[0].parent != paths[-1].parent:
            raise ValueError(f"Both {paths[0]} and {paths[-1]} could be {name}. Remove one.")
        # An uncompressed copy is faster to read.
        return min(paths, key=_is_compressed)


def normalize_codes(codes: pd.Series) -> pd.Series:
    """Return ICD codes in upper case, without dots or whitespace."""
    return codes.str.replace(r"[.\s]", "", regex=True).str.upper()


def _normalize_header(header: str) -> str:
    return header.strip().lower()


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _get_column_type(column: str) -> pa.DataType:
    if column in _TIME_COLUMNS:
        return pa.timestamp("us")
    # Ids are floats too: pandas saves an id column that has blanks as 206504.0.
    return pa.string() if column in _TEXT_COLUMNS else pa.float64()


def _read_headers(path: Path) -> list[str]:
    with _open_reader(path) as reader:
        return reader.schema.names


@contextmanager
def _open_reader(path: Path, **convert_options: Any) -> Iterator[csv.CSVStreamingReader]:
    try:
        stream = pa.input_stream(path, compression="gzip" if _is_compressed(path) else None)
        with open_csv(stream, block_size=BLOCK_SIZE, **convert_options) as reader:
            yield reader
    except (pa.ArrowInvalid, OSError, UnicodeDecodeError) as error:
        # Arrow names a column by its index, and quotes the invalid row at any length.
        cause = re.sub(
            r"column #(\d+)", lambda match: _read_headers(path)[int(match[1])], str(error), count=1
        )
        printable = "".join(filter(str.isprintable, cause[:300]))
        raise ValueError(
            f"Cannot read {path}: {printable}. Use the file as PhysioNet serves it: complete, in "
            "UTF-8, with commas between values and times like 2150-01-31 08:00:00."
        ) from None

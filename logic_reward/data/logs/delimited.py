"""Reading a table from a delimited text file, plain or gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa

from logic_reward.data.logs.csv_parser import BLOCK_SIZE, QuoteError, RecordBlock, parse_blocks
from logic_reward.data.logs.layout import MAX_HEADER_ROW, Keys, NumberedRow, TableBody
from logic_reward.data.logs.table import ColumnSelector, Table

_SEPARATORS = ",;\t|"


def read_delimited(path: Path, keys: Keys, encoding: str, select_columns: ColumnSelector) -> Table:
    """Read the selected columns as text. The separator is the one that reveals the key columns."""
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_file(path, "rt", encoding=encoding, newline="") as file:
            return _read_table(file, keys, select_columns, path.name)
    except QuoteError as error:
        raise ValueError(
            f"Cannot read line {error.line_number} of {path.name}: a quote is malformed. A quote "
            'that opens a value must close it, and a quote inside it is written twice ("").'
        ) from None
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or give "
            "its encoding, such as cp1252 or utf-16."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is not a complete gzip file: {error}") from None


def _read_table(file: TextIO, keys: Keys, select_columns: ColumnSelector, source: str) -> Table:
    line_blocks = iter(lambda: file.readlines(BLOCK_SIZE), [])
    first_lines = next(line_blocks, [])
    text = "".join(first_lines[:MAX_HEADER_ROW])
    heads = {separator: keys.find_head(_parse_head(text, separator)) for separator in _SEPARATORS}
    separator = max(heads, key=lambda separator: keys.score_header(heads[separator][-1][1]))
    body = TableBody(heads[separator], keys, unit="line", source=source)
    chunks: dict[str, list[pa.Array]] = {
        name: [] for name in select_columns([name for name in body.names if name])
    }
    header_end = heads[separator][-1][0]
    texts = map("".join, chain([first_lines[header_end:]], line_blocks))
    for block in parse_blocks(texts, separator, len(body.names), header_end + 1):
        for name, values in zip(body.names, _filter_block(block, body), strict=True):
            if name in chunks:
                # Arrow reserves up to twice the memory that it needs, which a copy releases.
                chunks[name].append(pa.concat_arrays([values]))
    columns = {
        name: pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(arrays, pa.string())))
        for name, arrays in chunks.items()
    }
    return Table(
        columns,
        pd.RangeIndex(len(body.locator.row_numbers)),
        body.locator,
        separator,
        body.describe_footer(),
        unselected_count=sum(map(bool, body.names)) - len(columns),
    )


def _parse_head(text: str, separator: str) -> Iterator[NumberedRow]:
    """Yield each record with the number of its last line, up to the first malformed quote."""
    with suppress(QuoteError):
        for block in parse_blocks([text], separator, field_count=1):
            records = (record for _, record in block.iterate_records())
            yield from zip((block.line_numbers[1:] - 1).tolist(), records, strict=True)


def _filter_block(block: RecordBlock, body: TableBody) -> list[pa.Array]:
    """Return the columns of the data rows in `block`."""
    if not block.ragged_records and body.accept_columns(block.columns, block.line_numbers[:-1]):
        return block.columns[: len(body.names)]
    rows = list(body.filter_rows(block.iterate_records()))
    columns = zip(*rows, strict=True) if rows else [()] * len(body.names)
    return [pa.array(column, pa.string()) for column in columns]

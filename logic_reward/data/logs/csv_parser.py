"""Parsing CSV with Arrow, the project's only CSV parser.

Arrow accepts malformed quotes, which can merge rows, and does not report line numbers.
`parse_blocks` therefore validates the quotes first, and numbers each record by its first line.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

BLOCK_SIZE = 2**21
"""The size of a block in bytes or characters, which is also the maximum size of a record."""

_NEWLINE = r"\r\n|\r|\n"
_QUOTED_FIELD = '"[^"]*(?:""[^"]*)*"'


class QuoteError(ValueError):
    """A quote is malformed in the record that starts at `line_number`."""

    def __init__(self, line_number: int) -> None:
        super().__init__(f"Malformed quote in the record at line {line_number}.")
        self.line_number = line_number


@dataclass(frozen=True)
class RecordBlock:
    """Consecutive records of a CSV file.

    Attributes:
        columns: The text columns of the records that have the expected field count.
        ragged_records: The fields of each other record, by its index in the block.
        line_numbers: The first line of each record, followed by the line after the block.
    """

    columns: list[pa.Array]
    ragged_records: dict[int, list[str]]
    line_numbers: np.ndarray

    def iterate_records(self) -> Iterator[tuple[int, Sequence[str]]]:
        """Yield the first line number and the fields of each record."""
        columns = (column.to_numpy(zero_copy_only=False) for column in self.columns)
        regular_records = zip(*columns, strict=True)
        for index, line_number in enumerate(self.line_numbers[:-1].tolist()):
            yield line_number, self.ragged_records.get(index) or next(regular_records)


def open_csv(
    source: Any,
    *,
    separator: str = ",",
    column_names: Sequence[str] | None = None,
    block_size: int = BLOCK_SIZE,
    ignore_empty_lines: bool = True,
    invalid_row_handler: Callable[[Any], str] | None = None,
    **convert_options: Any,
) -> csv.CSVStreamingReader:
    """Return a reader of the record batches in `source`, a path or a binary stream of UTF-8.

    The first record is the header unless `column_names` is given. `convert_options` are those of
    `pyarrow.csv.ConvertOptions`, such as `column_types` and `include_columns`.
    """
    return csv.open_csv(
        source,
        # Only a single-threaded reader knows the number of an invalid row.
        csv.ReadOptions(column_names=column_names, block_size=block_size, use_threads=False),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=ignore_empty_lines,
            invalid_row_handler=invalid_row_handler,
        ),
        csv.ConvertOptions(**convert_options),
    )


def parse_blocks(
    texts: Iterable[str], separator: str, field_count: int, first_line: int = 1
) -> Iterator[RecordBlock]:
    """Yield the records in `texts`, which are consecutive runs of complete lines.

    Raises:
        QuoteError: After yielding the records before a malformed or unclosed quote.
    """
    pending = ""
    for text in filter(None, texts):
        pending += text if text.endswith(("\r", "\n")) else f"{text}\n"
        end = _find_records_end(pending, separator)
        if end:
            block = _parse_block(pending[:end], separator, field_count, first_line)
            yield block
            first_line, pending = int(block.line_numbers[-1]), pending[end:]
            if not len(block.columns[0]):
                # Ragged records are slow, and every record is ragged if all end in a separator.
                field_count = len(block.ragged_records[0])
        elif len(pending) > BLOCK_SIZE:
            break
    if pending:
        raise QuoteError(first_line)


def _find_records_end(text: str, separator: str) -> int:
    """Return the length of the longest prefix of `text` that is complete, well-formed records."""
    if '"' not in text:
        return len(text)
    escaped = re.escape(separator)
    field = rf' *(?:{_QUOTED_FIELD}|[^ "\r\n{escaped}][^\r\n{escaped}]*)?'
    record = rf"{field}(?:{escaped}{field})*(?:{_NEWLINE})"
    # Arrow's regular expressions are much faster, but do not return the end of a match.
    if pc.match_substring_regex(text, f"^(?:{record})*$").as_py():
        return len(text)
    end, pattern = 0, re.compile(record)
    while match := pattern.match(text, end):
        end = match.end()
    return end


def _parse_block(text: str, separator: str, field_count: int, first_line: int) -> RecordBlock:
    delimiter = rf"[{re.escape(separator)}\r\n]"
    if pc.match_substring_regex(text, f"(?:^|{delimiter}) ").as_py():
        # Arrow would keep the spaces after a separator, and not recognise a quote after them.
        field = f" *({_QUOTED_FIELD}|[^{delimiter[1:]}*)({delimiter})"
        text = pc.replace_substring_regex(text, field, r"\1\2").as_py()
    columns, invalid_rows = _parse_columns(text, separator, field_count)
    ragged_records = {row.number - 1: _split_record(row.text, separator) for row in invalid_rows}

    line_counts = np.ones(len(columns[0]) + len(ragged_records), dtype=np.int64)
    if '"' in text and text.count("\n") + text.count("\r") - text.count("\r\n") > len(line_counts):
        is_regular = ~np.isin(np.arange(len(line_counts)), list(ragged_records))
        for column in columns:
            line_counts[is_regular] += pc.count_substring_regex(column, _NEWLINE).to_numpy()
        for row in invalid_rows:
            line_counts[row.number - 1] += len(re.findall(_NEWLINE, row.text))
    return RecordBlock(columns, ragged_records, np.cumsum(np.append(first_line, line_counts)))


def _parse_columns(text: str, separator: str, field_count: int) -> tuple[list[pa.Array], list[Any]]:
    """Return the columns of the records with `field_count` fields, and Arrow's invalid rows."""
    invalid_rows: list[Any] = []

    def skip_row(row: Any) -> str:
        invalid_rows.append(row)
        return "skip"

    # Arrow removes one byte-order mark, so this one protects any at the start of the text.
    names, data = list(map(str, range(field_count))), text.encode("utf-8-sig")
    table = open_csv(
        io.BytesIO(data),
        separator=separator,
        column_names=names,
        block_size=len(data),
        ignore_empty_lines=False,
        invalid_row_handler=skip_row,
        column_types=dict.fromkeys(names, pa.string()),
    ).read_all()
    return [column.combine_chunks() for column in table.columns], invalid_rows


def _split_record(text: str, separator: str) -> list[str]:
    """Return the fields of a record that Arrow skipped, which it reports only as `text`."""
    escaped = re.escape(separator)
    fields = re.findall(f"({_QUOTED_FIELD}|[^{escaped}]*){escaped}", text + separator)
    return [field[1:-1].replace('""', '"') if field[:1] == '"' else field for field in fields]

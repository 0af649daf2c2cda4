"""Joining the tables of several files into one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from logic_reward.data.logs.names import fold_name
from logic_reward.data.logs.table import Table


def concatenate_tables(tables: Mapping[str, Table]) -> Table:
    """Join `tables`, given by file name. A column that one lacks is an error if it is read."""
    files, parts = list(tables), list(tables.values())
    sizes = [table.row_count for table in parts]
    starts, file_indices = np.cumsum([0, *sizes]), np.repeat(np.arange(len(parts)), sizes)
    is_labelled = not all(table.separator for table in parts)
    index = parts[0].index.append([table.index for table in parts[1:]])
    index = index if is_labelled and index.is_unique else pd.RangeIndex(len(index))
    spellings = [{fold_name(name): name for name in table.columns} for table in parts]
    names = {key: name for names in reversed(spellings) for key, name in names.items()}
    columns, errors = {}, {}
    for key in dict.fromkeys(key for names in spellings for key in names):
        name, pieces = names[key], []
        for file, table, own_names in zip(files, parts, spellings, strict=True):
            if key not in own_names:
                errors[name] = f"{file} has no column {name!r}. Add it, or ignore the column."
            elif own_names[key] in table.column_errors:
                errors[name] = table.column_errors[own_names[key]]
            else:
                pieces.append(table.columns[own_names[key]])
        if len({str(piece.dtype) for piece in pieces}) > 1:
            # pandas would turn integer ids into floats, and flags into numbers.
            pieces = [piece.astype(object) for piece in pieces]
        joined = pd.Series([None] * len(index)) if name in errors else pd.concat(pieces)
        columns[name] = joined.set_axis(index)

    def describe_row(row: int) -> str:
        part = file_indices[row]
        location = parts[part].describe_row(row - starts[part])
        return location.replace("of the table", f"of {files[part]}")

    separators = {table.separator or "," for table in parts}
    return Table(
        columns,
        index,
        describe_row,
        # A guess of the decimal mark is allowed only if it is allowed in every file.
        separator=max(separators - {","}, default=None if is_labelled else ","),
        notes=tuple(note for table in parts for note in table.notes),
        column_errors=errors,
        unselected_count=max(table.unselected_count for table in parts),
        file_indices=file_indices,
    )

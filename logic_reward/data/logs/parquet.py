"""Reading a Parquet file, or a directory of parts, whole or in batches of whole episodes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.names import find_column, normalize_text
from logic_reward.data.logs.table import check_column_count

# The pandas types that a partition directory's name can be cast back to.
_PARTITION_TYPES = ("bool", "int", "uint", "float")
# Nullable types keep long integer ids exact beside a missing value.
_NULLABLE_TYPES = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{prefix}Int{bits}" for prefix in ("", "U") for bits in (8, 16, 32, 64))
}
_BUFFER_SIZE = 2**20


@dataclass(frozen=True)
class ParquetRows:
    """Consecutive rows of the Parquet source `name`, indexed by their positions in it."""

    name: str
    frame: pd.DataFrame


class ParquetDataset:
    """The union of the columns of every part at `path`."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        with self._explain_errors():
            schema, partitioning = _discover_schema(path)
            check_column_count(len(schema), path.name)
            self.dataset = ds.dataset(path, schema, partitioning=partitioning)

    def read_rows(self) -> ParquetRows:
        with self._explain_errors():
            return self._convert_table(self.dataset.to_table(), 0)

    def find_batch_ends(self, episode: Sequence[str], batch_size: int) -> list[int]:
        """Return row counts about `batch_size` apart, at which the `episode` columns change.

        Only those columns are read, and 16 bytes are kept for each episode.

        Raises:
            ValueError: If an episode's rows are not adjacent, or a column is only in the metadata.
        """
        names = {normalize_text(name): name for name in self.dataset.schema.names}
        levels = (self.dataset.schema.pandas_metadata or {}).get("index_columns", ())
        if any(isinstance(level, dict) and level["name"] is not None for level in levels):
            raise ValueError("its index is saved as a range, and not as a column.")
        count = self.dataset.count_rows()
        if not episode:
            return [*range(batch_size, count, batch_size), count]
        columns = [names[find_column(name, list(names))] for name in episode]
        starts, ids, last_id, offset = [], [], None, 0
        for batch in self._iter_batches(batch_size, columns):
            row_ids = _hash_ids(batch.to_pandas(types_mapper=_NULLABLE_TYPES.get))
            is_start = np.append(row_ids[0] != last_id, row_ids[1:] != row_ids[:-1])
            starts.append(offset + np.flatnonzero(is_start))
            ids.append(row_ids[is_start])
            last_id, offset = row_ids[-1], offset + len(row_ids)
        first_rows, episode_ids = np.concatenate(starts), np.concatenate(ids)
        if (np.diff(np.sort(episode_ids)) == 0).any():
            row = first_rows[pd.Series(episode_ids).duplicated().argmax()] + 1
            raise ValueError(
                f"the episode of row {row} has earlier rows that are not adjacent to it."
            )
        return [*first_rows[1:][np.diff(first_rows // batch_size) > 0].tolist(), count]

    def iter_rows(self, ends: Sequence[int]) -> Iterator[ParquetRows]:
        """Yield the rows up to each of the ascending row counts `ends`."""
        batches, pending, start = self._iter_batches(ends[0]), list[pa.RecordBatch](), 0
        for end in ends:
            while sum(batch.num_rows for batch in pending) < end - start:
                pending.append(next(batches))
            table = pa.Table.from_batches(pending, self.dataset.schema)
            yield self._convert_table(table[: end - start], start)
            pending, start = table[end - start :].to_batches(), end

    def _iter_batches(
        self, size: int, columns: list[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Arrow's own scanner would decode a whole file ahead of a slow consumer."""
        schema = self.dataset.schema
        schema = pa.schema(map(schema.field, columns)) if columns else schema
        with self._explain_errors():
            for part in self.dataset.get_fragments():
                keys = ds.get_partition_keys(part.partition_expression)
                with pq.ParquetFile(part.path, buffer_size=_BUFFER_SIZE, pre_buffer=False) as file:
                    for batch in filter(
                        len, file.iter_batches(size, columns=columns, use_threads=False)
                    ):
                        arrays = [
                            batch[name]
                            if name in batch.schema.names
                            else pa.repeat(keys.get(name), len(batch))
                            for name in schema.names
                        ]
                        yield pa.record_batch(arrays, schema.names).cast(schema)

    def _convert_table(self, table: pa.Table, start: int) -> ParquetRows:
        """Index levels that were saved with a name become columns."""
        frame = table.to_pandas(types_mapper=_NULLABLE_TYPES.get)
        # Parquet restores a categorical only if it holds text and is not a partition column.
        for column in (table.schema.pandas_metadata or {}).get("columns", ()):
            if column["pandas_type"] == "categorical" and column["name"] in frame:
                frame[column["name"]] = frame[column["name"]].astype("category")
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        index = pd.RangeIndex(start, start + len(frame))
        return ParquetRows(self._name, frame.reset_index(levels).set_axis(index))

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowException as error:
            raise ValueError(f"Cannot read {self._name} as Parquet: {error}") from None


def _hash_ids(frame: pd.DataFrame) -> np.ndarray:
    """Return a hash of each row, which is equal where the reader would see equal ids."""
    hashes = {}
    for name, column in frame.items():
        cells = Cells.from_series(str(name), column, str).to_ascii()
        hashes[name] = pd.util.hash_array(cells.texts.to_numpy(zero_copy_only=False))[cells.codes]
    return pd.util.hash_pandas_object(pd.DataFrame(hashes), index=False).to_numpy()


def _discover_schema(path: Path) -> tuple[pa.Schema, ds.Partitioning]:
    """Return the union of the parts' schemas, and the Hive partitioning.

    Arrow would use the first part's schema alone, and infer the integer 389 from `code=0389`.
    A partition column is text unless the parts or their pandas metadata record another type.
    """
    parts = list(ds.dataset(path).get_fragments())
    if not parts:
        raise ValueError(f"Directory {path} has no Parquet files.")
    schema = pa.unify_schemas(
        [part.physical_schema for part in parts], promote_options="permissive"
    )
    for index, field in enumerate(schema):
        if field.type == pa.time64("ns"):
            # pandas would convert it to datetime.time, which has no nanoseconds.
            schema = schema.set(index, field.with_type(pa.string()))
    types = {
        column["name"]: pa.from_numpy_dtype(column["pandas_type"])
        for column in (schema.pandas_metadata or {}).get("columns", ())
        if column["pandas_type"].startswith(_PARTITION_TYPES)
    } | dict(zip(schema.names, schema.types, strict=True))
    names = dict.fromkeys(
        unquote(directory.partition("=")[0])
        for part in parts
        for directory in Path(part.path).relative_to(path).parts[:-1]
        if "=" in directory
    )
    partition_schema = pa.schema([(name, types.get(name, pa.string())) for name in names])
    partitioning = ds.partitioning(partition_schema, flavor="hive")
    return pa.unify_schemas([schema, partition_schema]), partitioning

"""Read a table with one row per diagnosis into sequences of visits."""

from typing import Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from logic_reward.applications.diagnoses.ordering import VisitOrdering
from logic_reward.applications.diagnoses.visits import Visits
from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.episodes import read_required_cells
from logic_reward.data.logs.labels import as_identifiers, read_ids
from logic_reward.data.logs.layout import Keys
from logic_reward.data.logs.names import find_column
from logic_reward.data.logs.sources import FormatOptions, LogSource, open_table
from logic_reward.data.logs.table import Table

MAX_CODES = 100_000
MAX_VISITS_PER_PATIENT = 1_000
MAX_CODES_PER_VISIT = 1_000


def read_visits(
    source: LogSource,
    *,
    patient: str,
    visit: str,
    code: str,
    time: str | None = None,
    break_ties_by_id: bool = False,
    is_numbered: bool = False,
    **options: Unpack[FormatOptions],
) -> Visits:
    """Read (patient, visit, code) rows in any order. Rows without a code are dropped.

    Args:
        source: A DataFrame, or a CSV, gzipped CSV, Parquet or Excel file.
        patient: The column of patient ids.
        visit: The column that identifies a patient's visits.
        code: The column of codes, as text.
        time: The column that orders a patient's visits. None infers it.
        break_ties_by_id: Whether visits with equal times are ordered by `visit` even if it holds
            arbitrary ids. Otherwise such visits are merged.
        is_numbered: Whether `visit` ordered the table that the model was fitted to.
        options: See `FormatOptions`.
    """
    table = open_table(source, Keys(patient, time or visit, code), options)
    names = list(table.columns)
    patient, visit, code = (find_column(name, names) for name in (patient, visit, code))
    time = None if time is None else find_column(time, names)
    if len({patient, visit, code}) < 3 or time in (patient, code):
        raise ValueError("patient, visit and code must name three different columns.")
    codes, code_indices = _read_codes(as_identifiers(table.encode_column(code)))
    patients = read_ids(read_required_cells(table, patient))
    visit_ids = read_ids(read_required_cells(table, visit))

    ordering = VisitOrdering(table, visit, patients, visit_ids, options, is_numbered)
    if time is None:
        other_columns = [name for name in names if name not in (patient, visit, code)]
        time, times = ordering.infer_times(other_columns)
    else:
        times = ordering.read_times(time)
    if conflict := ordering.find_time_conflict(times):
        raise ValueError(
            f"One visit has different values of {time!r} in {table.describe_row(conflict[0])} and "
            f"{table.describe_row(conflict[1])}. Give all its rows the time of admission, or "
            "set time= (--time) to another column."
        )
    if time == visit:
        tie_breakers = times
    else:
        tie_breakers = visit_ids if break_ties_by_id else ordering.read_tie_breakers(times)

    rows = np.lexsort((tie_breakers, times, patients))
    rows = rows[code_indices[rows] >= 0]
    starts_patient = _mark_changes(patients[rows])
    starts_visit = starts_patient | _mark_changes(times[rows]) | _mark_changes(tie_breakers[rows])
    entries = np.ones(len(rows), np.float32), (np.cumsum(starts_visit) - 1, code_indices[rows])
    visits = Visits(
        codes=codes,
        patients=table.columns[patient].iloc[rows[starts_patient]].to_numpy(),
        lengths=np.bincount(np.cumsum(starts_patient)[starts_visit] - 1),
        times=table.columns[time].iloc[rows[starts_visit]].to_numpy(),
        time_column=time,
        code_matrix=sparse.csr_array(entries, shape=(starts_visit.sum(), len(codes))).sign(),
    )
    _check_sizes(table, visits, rows[starts_visit])
    return visits


def _mark_changes(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])


def _read_codes(cells: Cells) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the sorted codes, and each row's index among them, which is -1 for a blank."""
    cells.reject_values(
        cells.is_numeric & ~cells.is_blank,
        "stored as a number, which loses the zeros of codes such as 0389 and 250.00. Read the "
        "column as text: in pandas, with dtype=str.",
    )
    texts = [text.upper() or None for text in cells.texts.to_pylist()]
    indices, codes = pd.factorize(np.array(texts, dtype=object), sort=True)
    if not 0 < len(codes) <= MAX_CODES:
        raise ValueError(
            f"Column {cells.name!r} has {len(codes):,} distinct codes; expected 1 to {MAX_CODES:,}."
        )
    return tuple(codes), indices[cells.codes]


def _check_sizes(table: Table, visits: Visits, first_rows: np.ndarray) -> None:
    for sizes, limit, subject, unit in (
        (visits.lengths[visits.patient_indices], MAX_VISITS_PER_PATIENT, "patient", "visits"),
        (np.diff(visits.code_matrix.indptr), MAX_CODES_PER_VISIT, "visit", "codes"),
    ):
        if sizes.max() > limit:
            raise ValueError(
                f"The {subject} in {table.describe_row(first_rows[sizes.argmax()])} has "
                f"{sizes.max():,} {unit}, and the limit is {limit:,}. Check that {subject} names "
                "the right column."
            )

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from logic_reward.cli.logs import NO_FILE_OPTIONS, FileOptions, filter_given, reject_options
from logic_reward.cli.output import AsJson, get_result_stream, print_json, print_note, print_result

if TYPE_CHECKING:
    from logic_reward.api.diagnoses import DiagnosisModel
    from logic_reward.data.logs import LogSource

_NOT_FOR_MIMIC = "applies to a table, not to a MIMIC directory"

app = App(
    name="diagnoses",
    help="Learn rules that predict the diagnoses of a patient's next visit, and use them.",
    sort_key=sys.maxsize,
)


@app.command(sort_key=0)
def fit(
    table: Path,
    /,
    *,
    out: Path,
    patient: str | None = None,
    visit: str | None = None,
    code: str | None = None,
    time: str | None = None,
    max_rules: int | None = None,
    min_patients: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Learn the rules from one row per diagnosis. Save and print them.

    Args:
        table: A CSV, gzipped CSV, Parquet or Excel file, or a MIMIC-III or MIMIC-IV directory.
        out: The output directory for the model.
        patient: The column of patient ids. [default: patient]
        visit: The column that identifies a patient's visits. [default: visit]
        code: The column of codes. [default: code]
        time: The column that orders a patient's visits. [default: time, or else the visit
            column if it holds dates or visit numbers]
        max_rules: The maximum number of rules. [default: 8]
        min_patients: Omit every code and total that fewer patients contribute to. [default: 5]
        seed: The random seed. The same seed gives the same model.
        overwrite: Replace a model that is already in the output directory.
    """
    from logic_reward.api.diagnoses import DEFAULT_COLUMNS, fit_diagnoses
    from logic_reward.storage.formats import DIAGNOSES_ARCHIVE

    DIAGNOSES_ARCHIVE.check_writable(out, overwrite=overwrite)
    columns = filter_given(patient=patient, visit=visit, code=code, time=time)
    if _is_mimic_directory(table):
        reject_options(columns, _NOT_FOR_MIMIC)
        columns = DEFAULT_COLUMNS
    options = filter_given(max_rules=max_rules, min_patients=min_patients, seed=seed)
    model = fit_diagnoses(_open_source(table, file, time), **columns, **options, **file.get_given())
    model.save(out, overwrite=overwrite)
    print_note(f"Saved the model in {out}.")
    print_result(model)


@app.command(sort_key=1)
def show(folder: Path, /) -> None:
    """Print a saved model's rules.

    Args:
        folder: The output directory of `diagnoses fit`.
    """
    from logic_reward.api.diagnoses import load_diagnoses

    print_result(load_diagnoses(folder))


@app.command(sort_key=2)
def predict(
    folder: Path,
    table: Path,
    /,
    *,
    top: int = 10,
    time: str | None = None,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Print as CSV the most probable codes of each patient's next visit, with their active rules.

    Args:
        folder: The output directory of `diagnoses fit`.
        table: The visits so far, under the model's column names, or a MIMIC directory.
        top: The number of codes to list for each patient.
        time: The column that orders a patient's visits. [default: as in the fit]
    """
    from logic_reward.data.logs import write_csv

    model = _load_model_for_table(table, folder)
    predictions = model.predict(_open_source(table, file, time), top, time=time, **file.get_given())
    # Each rule precedes its term, since a spreadsheet parses a leading sign as a formula.
    predictions["rules"] = predictions["rules"].str.replace(
        r"([+-]\S+) ([^;]+)", r"\2 \1", regex=True
    )
    write_csv(predictions, get_result_stream(), float_format="%.9g")


@app.command(sort_key=3)
def evaluate(
    folder: Path,
    table: Path,
    /,
    *,
    time: str | None = None,
    as_json: AsJson = False,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Predict each patient's last visit. Print weighted F1, R@10 and R@20, in percent.

    Args:
        folder: The output directory of `diagnoses fit`.
        table: Patients that it was not fitted to, under its column names, or a MIMIC directory.
        time: The column that orders a patient's visits. [default: as in the fit]
        as_json: Print the scores as JSON.
    """
    model = _load_model_for_table(table, folder)
    scores = model.evaluate(_open_source(table, file, time), time=time, **file.get_given())
    if as_json:
        print_json(scores)
    else:
        print_result("\n".join(f"{name} {score:6.2f}" for name, score in scores.items()))


def _is_mimic_directory(table: Path) -> bool:
    """Return whether `table` is a directory that has MIMIC's diagnoses or no Parquet parts."""
    from logic_reward.applications.mimic import MimicDirectory
    from logic_reward.data.logs.sources import is_parquet_source

    return table.is_dir() and (
        MimicDirectory(table).has_table("diagnoses_icd") or not is_parquet_source(table)
    )


def _open_source(table: Path, file: FileOptions, time: str | None) -> LogSource:
    if not _is_mimic_directory(table):
        return table
    from logic_reward.data.clinical.diagnoses import mimic_diagnoses

    reject_options({**filter_given(time=time), **file.get_given()}, _NOT_FOR_MIMIC)
    return mimic_diagnoses(table)


def _load_model_for_table(table: Path, directory: Path) -> DiagnosisModel:
    """Load the model in `directory`, with MIMIC's column names if `table` is a MIMIC directory."""
    from logic_reward.api.diagnoses import DEFAULT_COLUMNS, load_diagnoses

    model = load_diagnoses(directory)
    return replace(model, columns=DEFAULT_COLUMNS) if _is_mimic_directory(table) else model

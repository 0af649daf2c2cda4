"""Build a table of sepsis treatment decisions from a MIMIC-III or MIMIC-IV directory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from logic_envs.core.options import check_integer
from logic_reward.applications.mimic import MimicDirectory
from logic_reward.applications.sepsis.cohort import (
    ADULT_AGE,
    ICD9_SEPSIS,
    ICD10_SEPSIS,
    Cohort,
    read_stays,
)
from logic_reward.applications.sepsis.measurements import Measurements, open_measurement_tables
from logic_reward.applications.sepsis.signs import (
    LABS,
    MAX_LAB_AGE_HOURS,
    MAX_VITAL_AGE_HOURS,
    VITALS,
)
from logic_reward.applications.sepsis.treatments import (
    MIN_FLUID_ML,
    TREATMENTS,
    Treatments,
    is_covered,
    open_input_tables,
)
from logic_reward.applications.sepsis.windows import FIRST_DECISION_HOUR, Windows, count_windows
from logic_reward.progress import show_activity

MAX_WINDOW_HOURS = 24


@dataclass(frozen=True)
class Summary:
    """The definition and counts of a table. An excluded stay counts under its first reason."""

    database: str
    files: list[str]
    definition: dict[str, str]
    icu_stays: int
    left_out: dict[str, int]
    stays: int
    patients: int
    discharged: int
    decisions: int
    treatments: dict[str, int]
    dropped: dict[str, int]


class SepsisTable(NamedTuple):
    decisions: pd.DataFrame
    summary: Summary


def sepsis_table(
    folder: str | os.PathLike[str], *, hours: int = 4, progress: bool = True
) -> SepsisTable:
    """Return one row for each window of `hours` in the ICU stays of adults with sepsis.

    The columns are `subject_id`, `stay_id`, `hour`, the signs as known before that hour, the
    `treatment` in the window that starts then, and `discharged`. That is an outcome, not an input:
    it is true in the last row of a stay whose patient left the hospital alive.
    """
    hours = check_integer("hours", hours, 1, MAX_WINDOW_HOURS)
    mimic = MimicDirectory(Path(folder).expanduser())
    input_tables, measurement_tables = open_input_tables(mimic), open_measurement_tables(mimic)
    stays = read_stays(mimic)
    cohort = _select_cohort(stays, is_covered(stays["system"], input_tables), hours)

    windows = Windows(cohort.stays, hours)
    treatments, measurements = Treatments(windows), Measurements(windows)
    for table in input_tables.values():
        with show_activity(f"Reading {table.path.name}", progress):
            treatments.add_table(table)
    cohort.select_stays(treatments.charted_stay_ids, "with no input charted")
    for table, signs in measurement_tables:
        with show_activity(f"Reading {table.path.name}", progress):
            measurements.add_table(table, signs)

    rows = measurements.to_frame().assign(treatment=treatments.get_labels())
    rows.insert(0, "stay_id", windows.stay_id)
    rows.insert(1, "hour", windows.hour)
    is_monitored = _mark_monitored_rows(rows)
    cohort.select_stays(set(rows["stay_id"][is_monitored]), "with no vital sign charted")
    in_cohort = rows["stay_id"].isin(cohort.stays.index)
    decisions = _add_patient_columns(rows[in_cohort & is_monitored], cohort.stays)
    dropped = {
        "impossible measurements": measurements.implausible_count,
        "inputs with no usable time or unit": treatments.unusable_count,
        "windows before or after the charted vital signs": int((in_cohort & ~is_monitored).sum()),
    }
    return SepsisTable(decisions, _build_summary(mimic, hours, cohort, decisions, dropped))


def _select_cohort(stays: pd.DataFrame, has_input_tables: pd.Series, hours: int) -> Cohort:
    cohort = Cohort(stays)
    cohort.exclude_stays("whose treatment table is absent", ~has_input_tables)
    cohort.exclude_stays(
        "with no start or end", cohort.stays[["intime", "outtime"]].isna().any(axis=1)
    )
    cohort.exclude_stays(f"of patients under {ADULT_AGE}", ~cohort.stays["adult"])
    cohort.exclude_stays("with no sepsis code", ~cohort.stays["sepsis"])
    cohort.exclude_stays("too short for one window", count_windows(cohort.stays, hours) == 0)
    return cohort


def _mark_monitored_rows(rows: pd.DataFrame) -> pd.Series:
    """Mark each stay's rows from its first vital sign to its last, so that they are contiguous."""
    has_vitals = rows[[sign.name for sign in VITALS]].notna().any(axis=1)
    return (
        has_vitals.groupby(rows["stay_id"]).cummax()
        & has_vitals[::-1].groupby(rows["stay_id"]).cummax()
    )


def _add_patient_columns(rows: pd.DataFrame, stays: pd.DataFrame) -> pd.DataFrame:
    last = ~rows["stay_id"].duplicated(keep="last")
    rows = rows.assign(discharged=last & rows["stay_id"].map(stays["alive"]))
    rows.insert(0, "subject_id", rows["stay_id"].map(stays["subject_id"]))
    return rows.astype({"subject_id": "int64", "stay_id": "int64"}).reset_index(drop=True)


def _build_summary(
    mimic: MimicDirectory,
    hours: int,
    cohort: Cohort,
    decisions: pd.DataFrame,
    dropped: dict[str, int],
) -> Summary:
    return Summary(
        database="MIMIC-III" if mimic.is_mimic_iii else "MIMIC-IV",
        files=sorted({path.relative_to(mimic.path).as_posix() for path in mimic.opened_paths}),
        definition=_describe_definition(hours),
        icu_stays=len(cohort.stays) + sum(cohort.exclusions.values()),
        left_out=cohort.exclusions,
        stays=len(cohort.stays),
        patients=decisions["subject_id"].nunique(),
        discharged=int(decisions["discharged"].sum()),
        decisions=len(decisions),
        treatments={name: int((decisions["treatment"] == name).sum()) for name in TREATMENTS},
        dropped=dropped,
    )


def _describe_definition(hours: int) -> dict[str, str]:
    turnarounds = ", ".join(f"{lab.turnaround_hours} h for {lab.name}" for lab in LABS)
    return {
        "sepsis": f"A discharge diagnosis under ICD-9-CM {', '.join(ICD9_SEPSIS)} or ICD-10-CM "
        f"{', '.join(ICD10_SEPSIS)}, in a patient aged {ADULT_AGE} or over.",
        "decision": f"One every {hours} h, from {FIRST_DECISION_HOUR} h after ICU admission.",
        "signs": "The latest values known before the decision, at most "
        f"{MAX_VITAL_AGE_HOURS} h old for vital signs and {MAX_LAB_AGE_HOURS} h for labs.",
        "labs": "Known from the recorded result time. Without one, as in all of MIMIC-III, the "
        f"result is assumed to follow the sample by {turnarounds}.",
        "treatment": f"In the {hours} h after it: at least {MIN_FLUID_ML} mL of isotonic "
        "crystalloid that carries no drug, any vasopressor, both or none.",
    }

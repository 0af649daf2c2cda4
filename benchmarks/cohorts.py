"""The cohorts of Table 3 and their splits. The splits do not depend on the seed of a run."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from logic_reward.applications.diagnoses.reader import read_visits
from logic_reward.applications.diagnoses.visits import Visits
from logic_reward.data.clinical.diagnoses import mimic_diagnoses

PLANTED, SYNPUF, FULL_MIMIC = "planted", "de-synpuf", "mimic"
SYNPUF_FOLDS = "de-synpuf-folds"
"""Cross-validation tests five times as many patients, which resolves small differences."""
PUBLIC_COHORTS = ("mimic-iii-demo", "mimic-iv-demo", SYNPUF)
FOLDS = 5
_CLAIM_COLUMNS = {"DESYNPUF_ID": "patient", "CLM_ID": "visit", "CLM_ADMSN_DT": "time"}
_DIAGNOSIS_COLUMNS = [f"ICD9_DGNS_CD_{number}" for number in range(1, 11)]


@dataclass(frozen=True)
class Split:
    training: Visits
    validation: Visits
    test: Visits


def list_cohorts(directory: Path) -> list[str]:
    """List the cohorts in `directory`: a full MIMIC download, or the public data sets."""
    if any(directory.glob("[Hh]osp")) or any(directory.glob("[Dd][Ii][Aa][Gg]*.[Cc][Ss][Vv]*")):
        return [FULL_MIMIC]
    names = [name for name in PUBLIC_COHORTS if (directory / name).is_dir()]
    return [*names, SYNPUF_FOLDS] if SYNPUF in names else names


@lru_cache(maxsize=1)
def load_splits(name: str, directory: Path | None) -> list[Split]:
    """Return one split, or cross-validation folds that test each patient once."""
    if directory is None or name == PLANTED:
        return [
            _split_patients(
                _select_returning_patients(generate_visits(200)), test=40, validation=20
            )
        ]
    if name == SYNPUF:
        visits = _select_returning_patients(read_synpuf_diagnoses(directory / name))
        return [_split_patients(visits, test=len(visits) // 5, validation=len(visits) // 10)]
    if name == FULL_MIMIC:
        return [_make_chet_split(mimic_diagnoses(directory))]
    if name == SYNPUF_FOLDS:
        return _make_folds(_select_returning_patients(read_synpuf_diagnoses(directory / SYNPUF)))
    return _make_folds(_select_returning_patients(mimic_diagnoses(directory / name)))


def _make_folds(visits: Visits) -> list[Split]:
    fold = np.arange(len(visits)) % FOLDS
    roles = ((fold - shift) % FOLDS for shift in range(FOLDS))
    return [Split(*map(visits.take, (role > 1, role == 1, role == 0))) for role in roles]


def read_synpuf_diagnoses(directory: Path) -> pd.DataFrame:
    """Read the inpatient claims as one row per diagnosis. Each claim is a visit."""
    if not (files := sorted(directory.glob("*Inpatient_Claims*"))):
        raise FileNotFoundError(f"{directory} has no file with Inpatient_Claims in its name.")
    claims = pd.concat(
        pd.read_csv(path, dtype=str, usecols=[*_CLAIM_COLUMNS, *_DIAGNOSIS_COLUMNS])
        for path in files
    )
    rows = (
        claims.rename(columns=_CLAIM_COLUMNS)
        .melt(list(_CLAIM_COLUMNS.values()), value_name="code")
        .dropna()
    )
    return rows.assign(time=pd.to_datetime(rows["time"], format="%Y%m%d"))


def generate_visits(patients: int, seed: int = 0) -> pd.DataFrame:
    """Generate synthetic visits over 120 codes in families of four.

    Each patient has one of six illnesses, whose 20 codes account for half of the diagnoses, and one
    chronic code that occurs in 90% of the visits.
    """
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        illness, chronic = rng.integers(6), rng.integers(120)
        days = np.cumsum(rng.integers(1, 200, rng.integers(2, 5)))
        for visit, day in enumerate(days):
            codes = [*rng.choice(20, 4) * 6 + illness, *rng.choice(120, 3)]
            codes += [chronic] * (rng.random() < 0.9)
            time = np.datetime64("2020-01-01") + day
            rows += [(patient, visit, time, f"{code // 4:03}{code % 4}") for code in codes]
    return pd.DataFrame(rows, columns=["patient", "visit", "time", "code"])


def _make_chet_split(table: pd.DataFrame) -> Split:
    if "year" in table:
        visits = _select_returning_patients(table[table["year"] > 2012], max_patients=10_000)
        min_patients, validation = 10_000, 1000
    else:
        visits = _select_returning_patients(table)
        min_patients, validation = 7001, len(visits) - 7000
    if len(visits) < min_patients:
        raise ValueError(
            f"The paper's split needs {min_patients:,} patients with two coded admissions, "
            f"and --data has {len(visits):,}. For a demo, pass the parent of {PUBLIC_COHORTS[1]}/."
        )
    return _split_patients(visits, test=1000, validation=validation)


def _select_returning_patients(table: pd.DataFrame, max_patients: int | None = None) -> Visits:
    """Return the patients with at least two visits, shuffled, with unused codes removed."""
    # The protocol counts same-day claims as separate visits.
    visits = read_visits(
        table, patient="patient", visit="visit", code="code", time="time", break_ties_by_id=True
    )
    order = np.random.default_rng(0).permutation(np.flatnonzero(visits.lengths > 1))
    visits = visits.take(order[:max_patients])
    return visits.reindex_codes(
        [visits.codes[index] for index in np.unique(visits.code_matrix.indices)]
    )


def _split_patients(visits: Visits, *, test: int, validation: int) -> Split:
    parts = np.split(np.arange(len(visits)), [test, test + validation])
    return Split(*map(visits.take, reversed(parts)))

"""Generate a synthetic MIMIC-IV directory with the columns of the real tables."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from logic_reward.applications.sepsis.signs import VITALS

STAY_HOURS = 120
ADMISSION_TIME = pd.Timestamp("2150-01-01 08:20:00")
# Compression is slow, so chartevents repeats one gzip member of `_EVENTS` rows per stay.
_EVENTS, _REPEATS = 14, 30


def write_mimic(directory: Path, stays: int, seed: int) -> None:
    """Write `stays` five-day stays with 420 rows of chartevents each."""
    directory.mkdir()
    _write_small_tables(directory, stays)
    events = _generate_chartevents(stays, np.random.default_rng(seed))
    header = gzip.compress(events[:0].to_csv(index=False).encode())
    body = gzip.compress(events.to_csv(index=False, header=False).encode(), compresslevel=3)
    with (directory / "chartevents.csv.gz").open("wb") as file:
        file.writelines([header, *[body] * _REPEATS])


def _write_small_tables(directory: Path, count: int) -> None:
    """Write one frame with every table's columns to each table. One stay in seven has sepsis."""
    ids = np.arange(count)
    stays = pd.DataFrame({"subject_id": ids, "hadm_id": ids, "stay_id": ids, "linkorderid": ids})
    text = stays.assign(
        **dict.fromkeys(["intime", "starttime", "charttime"], ADMISSION_TIME),
        **dict.fromkeys(["outtime", "endtime"], ADMISSION_TIME + pd.Timedelta(hours=STAY_HOURS)),
        **{"anchor_age": 60, "anchor_year": 2150, "hospital_expire_flag": 0, "valuenum": 1},
        **{"itemid": 225158, "amount": 500, "amountuom": "ml", "statusdescription": "Stopped"},
        icd_code=np.where(ids % 7 == 0, "A419", "I10"),
    ).to_csv(index=False)
    for name in ("icustays", "patients", "admissions", "diagnoses_icd", "inputevents", "labevents"):
        (directory / f"{name}.csv").write_text(text, encoding="utf-8")


def _generate_chartevents(stays: int, rng: np.random.Generator) -> pd.DataFrame:
    """Generate chart events, of which one in seven is a vital sign."""
    rows = stays * _EVENTS
    stay = np.sort(rng.integers(stays, size=rows))
    minutes = ADMISSION_TIME + pd.to_timedelta(np.arange(STAY_HOURS * 60), "min")
    times = rng.choice(minutes.astype(str).to_numpy(), rows)
    vital = rng.choice([sign.items[0] for sign in VITALS], rows)
    value = rng.integers(35, 100, rows)
    return pd.DataFrame(
        {
            **dict.fromkeys(["subject_id", "hadm_id", "stay_id", "caregiver_id"], stay),
            **dict.fromkeys(["charttime", "storetime"], times),
            "itemid": np.where(rng.random(rows) < 1 / 7, vital, 224080),
            **{"value": value, "valuenum": value, "valueuom": "mmHg", "warning": 0},
        }
    )

"""Compare the tables of the open demos with an independent reference implementation."""

import csv
import gzip
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import pytest

from logic_reward.applications.sepsis.signs import LABS
from logic_reward.data.clinical import sepsis_table

HOUR = timedelta(hours=1)
# Items, the column of the hourly extract, the possible values, and the hours carried.
SIGNS = {
    "temperature": ("223761 223762", "temp", 25, 45, 8),
    "heart_rate": ("220045", "hr", 10, 300, 8),
    "respiratory_rate": ("220210 224690", "resp", 1, 70, 8),
    "spo2": ("220277", "o2sat", 20, 100, 8),
    "systolic": ("220050 220179 225309", "sbp", 30, 300, 8),
    "mean_pressure": ("220052 220181 225312", "map", 20, 200, 8),
    "white_cells": ("51300 51301", "wbc", 0, 1000, 36),
    "platelets": ("51265", "plt", 1, 3000, 36),
    "lactate": ("50813", "lact", 0.1, 50, 36),
}
FLUIDS = {"225158", "225828", "225825", "225827"}
VASOPRESSORS = {"221906", "221289", "221749", "222315", "221662"}
parse_time = datetime.fromisoformat


def read_groups(directory, name, key):
    (path,) = (item for item in directory.rglob("*.gz") if item.name.lower() == f"{name}.csv.gz")
    groups = defaultdict(list)
    with gzip.open(path, "rt", encoding="utf-8") as file:
        names = next(file).strip().replace("icustay_id", "stay_id").replace("icd9", "icd")
        for row in csv.DictReader(file, names.split(",")):
            groups[row[key]].append(row)
    return groups


def iter_event_readings(rows, items):
    """Yield (sample time, result time, value)."""
    for row in rows:
        if row["itemid"] in items.split() and row["valuenum"]:
            value = float(row["valuenum"])
            if row["itemid"] in ("223761", "223762") and value > 70:
                value = (value - 32) * 5 / 9
            sample_time = parse_time(row["charttime"])
            yield (
                sample_time,
                max(sample_time, parse_time(row.get("storetime") or row["charttime"])),
                value,
            )


def iter_hourly_readings(rows, column, admitted):
    for row in rows:
        if row[column]:
            end = admitted + HOUR * (int(row["hour"]) + 1) - timedelta(seconds=1)
            turnaround = {"wbc": 3, "plt": 3, "lact": 1}.get(column, 0) * HOUR
            yield end, end + turnaround, float(row[column])


def get_latest_value(readings, now, minimum, maximum, hours):
    oldest = now - hours * HOUR
    candidates = [(t, v) for t, result_time, v in readings if oldest <= t and result_time < now]
    candidates = [(t, v) for t, v in candidates if minimum <= v <= maximum]
    newest = max((t for t, _ in candidates), default=None)
    return np.mean([v for t, v in candidates if t == newest]) if candidates else np.nan


def compute_treatment(inputs, now):
    millilitres, vasopressor = 0, False
    for row, start, end, is_standalone in inputs:
        if end - start == timedelta(minutes=1):
            end = start + timedelta(microseconds=1)
        overlap = min(end, now + 4 * HOUR) - max(start, now)
        if overlap > timedelta(0):
            vasopressor |= row["itemid"] in VASOPRESSORS
            if row["itemid"] in FLUIDS and is_standalone:
                millilitres += float(row["amount"]) * (overlap / (end - start))
    return [["none", "fluids"], ["vasopressor", "both"]][vasopressor][millilitres > 249.5]


def parse_inputs(rows):
    """Identify carriers by their role and `orderid`, whereas the reader uses `linkorderid`."""
    rows = [row for row in rows if row["statusdescription"] != "Rewritten"]
    role = "ordercomponenttypedescription"
    mixed = {row["orderid"] for row in rows if row[role] != "Main order parameter"}
    return [
        (row, parse_time(row["starttime"]), parse_time(row["endtime"]), row["orderid"] not in mixed)
        for row in rows
    ]


def iter_expected_rows(directory, is_mimic_iii):
    codes, admissions = (
        read_groups(directory, name, "hadm_id") for name in ("diagnoses_icd", "admissions")
    )
    inputs = read_groups(directory, "inputevents_mv" if is_mimic_iii else "inputevents", "stay_id")
    chart = read_groups(
        directory, "hourly_vitals_labs" if is_mimic_iii else "chartevents_vitals", "stay_id"
    )
    labs = {} if is_mimic_iii else read_groups(directory, "labevents", "subject_id")
    sepsis = ("038", "78552", "99591", "99592", "A40", "A41", "R652")
    for stay_id, (stay,) in sorted(read_groups(directory, "icustays", "stay_id").items()):
        coded = any(row["icd_code"].startswith(sepsis) for row in codes[stay["hadm_id"]])
        if not coded or stay_id not in inputs:
            continue
        admitted, rows, inputs_given = parse_time(stay["intime"]), [], parse_inputs(inputs[stay_id])
        readings = [
            list(iter_hourly_readings(chart[stay_id], column, admitted))
            if is_mimic_iii
            else list(iter_event_readings(chart[stay_id] + labs[stay["subject_id"]], items))
            for items, column, *_ in SIGNS.values()
        ]
        hour = 1
        while (now := admitted + hour * HOUR) + 4 * HOUR <= parse_time(stay["outtime"]):
            signs = [
                get_latest_value(r, now, *s[2:])
                for r, s in zip(readings, SIGNS.values(), strict=True)
            ]
            ids = int(stay["subject_id"]), int(stay_id), hour
            rows.append([*ids, *signs, compute_treatment(inputs_given, now), False])
            hour += 4
        monitored = [index for index, row in enumerate(rows) if not np.isnan(row[3:9]).all()]
        rows[monitored[-1]][-1] = admissions[stay["hadm_id"]][0]["hospital_expire_flag"] == "0"
        yield from rows[monitored[0] : monitored[-1] + 1]


@pytest.mark.parametrize(
    ("version", "counts", "left_out"),
    [
        ("iii", (136, 19, 9, 343), [59, 0, 0, 56, 0, 2, 0]),
        ("iv", (140, 26, 17, 914), [0, 0, 0, 114, 0, 0, 0]),
    ],
)
def test_demo_table_matches_reference_implementation(public_data, version, counts, left_out):
    directory = public_data / f"mimic-{version}-demo"
    decisions, summary = sepsis_table(directory)
    assert (summary.icu_stays, summary.stays, summary.patients, summary.decisions) == counts
    assert list(summary.left_out.values()) == left_out
    expected = list(iter_expected_rows(directory, is_mimic_iii=version == "iii"))
    assert decisions.drop(columns=list(SIGNS)).to_numpy().tolist() == [
        row[:3] + row[-2:] for row in expected
    ]
    np.testing.assert_allclose(decisions[list(SIGNS)], [row[3:-2] for row in expected], atol=0.0051)


def test_assumed_turnaround_covers_recorded_results(public_data):
    rows_by_item = read_groups(public_data / "mimic-iv-demo", "labevents", "itemid")
    expected = [("51301", 0.95), ("51265", 0.95), ("50813", 0.99)]
    for lab, (item, min_share) in zip(LABS, expected, strict=True):
        rows = rows_by_item[item]
        delays = [parse_time(row["storetime"]) - parse_time(row["charttime"]) for row in rows]
        assert np.mean([delay <= lab.turnaround_hours * HOUR for delay in delays]) >= min_share

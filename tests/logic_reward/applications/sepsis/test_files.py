import gzip
import re

import pandas as pd
import pytest

from logic_reward.applications import mimic as files
from logic_reward.applications.sepsis.treatments import Treatments
from logic_reward.data.clinical import sepsis_table
from tests.logic_reward.applications.sepsis.mimic_builder import HEART_RATE, LACTATE, SALINE


@pytest.fixture
def forbid_event_tables(monkeypatch):
    monkeypatch.setattr(
        Treatments,
        "add_table",
        lambda *_: pytest.fail("An event table was read before validation."),
    )


@pytest.mark.parametrize("name", ["{}.csv", "{}.CSV.GZ", "ICU/{}.Csv"])
def test_file_name_case_and_compression_do_not_change_table(mimic, name):
    expected = (
        mimic.add_stay().add_lab(LACTATE, 0, 3).add_input(SALINE, 1, 2, 500).build_table().decisions
    )
    (mimic.path / "ICU").mkdir(exist_ok=True)
    for table in mimic.headers:
        compressed = mimic.get_path(table).read_bytes()
        mimic.get_path(table).unlink()
        content = (
            compressed if name.endswith("GZ") else b"\xef\xbb\xbf" + gzip.decompress(compressed)
        )
        (mimic.path / name.format(table.title())).write_bytes(content)
    pd.testing.assert_frame_equal(sepsis_table(str(mimic.path)).decisions, expected)


def test_float_ids_and_blank_rows_are_accepted(mimic_iii):
    mimic_iii.add_stay(hours=5, pulse=[]).add_chart_event(
        f"{HEART_RATE}.0", 0, 99, stay="1.0"
    ).write_files()
    mimic_iii.edit_file("icustays", lambda text: text + ",,,,,\n\n")
    assert sepsis_table(mimic_iii.path).decisions["heart_rate"].tolist() == [99]


def test_chartevents_takes_precedence_over_extract(mimic_iv):
    mimic_iv.add_stay(hours=5).write_files()
    (mimic_iv.path / "derived").mkdir()
    (mimic_iv.path / "derived" / "chartevents_vitals.csv").write_text(
        "stay_id,charttime,itemid,valuenum\n1,2150-03-01 09:00:00,220045,120\n"
    )
    assert sepsis_table(mimic_iv.path).decisions["heart_rate"].tolist() == [80]
    mimic_iv.get_path("chartevents").unlink()
    decisions, summary = sepsis_table(mimic_iv.path)
    assert decisions["heart_rate"].tolist() == [120]
    assert "derived/chartevents_vitals.csv" in summary.files


@pytest.mark.usefixtures("forbid_event_tables")
@pytest.mark.parametrize(
    "table", ["icustays", "patients", "diagnoses_icd", "inputevents", "labevents", "chartevents"]
)
def test_missing_table_error_names_file(mimic_iv, table):
    with pytest.raises(FileNotFoundError, match=f"has no {table}.csv or {table}.csv.gz"):
        mimic_iv.add_stay().build_table(without=[table])


@pytest.mark.usefixtures("forbid_event_tables")
@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("chartevents", "valuenum", "value", "needs one column 'valuenum' and has 0"),
        ("chartevents", "warning", "ITEMID", "needs one column 'itemid' and has 2"),
        ("chartevents", ",", ";", "header is ['stay_id;itemid;"),
        ("chartevents", "2150-03-01 12:20:00", "3/1/50 12:20", "In CSV charttime: Row #3"),
        ("chartevents", "80,", '"80,5",', "invalid value '80,5'"),
        ("chartevents", "80,", "80", "Expected 5 columns, got 4"),
        ("patients", "101", "102", "lacks subject_id 101, which another table has"),
        ("patients", "101,58,2148", "", "has a header and no rows"),
        ("admissions", "201,0", "201,", "hospital_expire_flag is blank in row 2"),
        ("admissions", "201,0", "201,0\n201,1", "lists hadm_id 201 twice"),
    ],
)
def test_invalid_table_error_names_file_and_cause(mimic_iv, table, old, new, message):
    mimic_iv.add_stay().write_files()
    mimic_iv.edit_file(table, lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=re.escape(message)) as raised:
        sepsis_table(mimic_iv.path)
    assert str(mimic_iv.get_path(table)) in str(raised.value)


@pytest.mark.usefixtures("forbid_event_tables")
@pytest.mark.parametrize(
    "content", [b"", b"<html>403 Forbidden</html>", gzip.compress(b"\xff,a\n", mtime=0)]
)
def test_corrupt_file_is_rejected(mimic_iv, content):
    mimic_iv.add_stay().write_files()
    mimic_iv.get_path("chartevents").write_bytes(content)
    with pytest.raises(ValueError, match=r"Cannot read .*chartevents\.csv\.gz"):
        sepsis_table(mimic_iv.path)


def test_truncated_archive_is_rejected(mimic_iv, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_SIZE", 1000)
    mimic_iv.add_stay(pulse=[minute / 60 for minute in range(5000)]).write_files()
    compressed = mimic_iv.get_path("chartevents").read_bytes()
    mimic_iv.get_path("chartevents").write_bytes(compressed[:-100])
    with pytest.raises(ValueError, match=r"chartevents\.csv\.gz: Truncated"):
        sepsis_table(mimic_iv.path)


def test_duplicate_table_files_are_rejected(mimic_iv):
    mimic_iv.add_stay().write_files()
    (mimic_iv.path / "PATIENTS.csv").write_text("subject_id\n")
    with pytest.raises(ValueError, match="could be patients"):
        sepsis_table(mimic_iv.path)


def test_file_path_is_rejected_as_directory(mimic_iv):
    mimic_iv.add_stay().write_files()
    with pytest.raises(NotADirectoryError, match="is not a directory"):
        sepsis_table(mimic_iv.get_path("patients"))

import numpy as np
import pandas as pd
import pytest

from logic_reward.applications.diagnoses.reader import read_visits
from tests.logic_reward.applications.diagnoses.records import (
    build_table,
    build_visits,
    format_visits,
    read_table,
)


def test_unsorted_file_is_ordered_and_codes_stay_text(tmp_path):
    path = tmp_path / "claims.csv"
    path.write_text(
        "Member;Claim;Admitted;ICD\n"
        "007;10;31/01/2020;0389\n7;4;01/01/2021;389\n007;9;01/02/2020;250.00\n"
        "007;10;31/01/2020; v30 \n007;10;31/01/2020;0389\n007;11;01/03/2020;\n8;5;01/01/2021;\n"
        "007;8;01/02/2020;250.0\n"
    )
    visits = read_visits(path, patient="member", visit="claim", code="icd", time="admitted")
    assert visits.patients.tolist() == ["7", "007"]
    assert format_visits(visits) == ["389", "0389 V30 | 250.0 250.00"]
    assert visits.code_matrix.max() == 1


def test_visit_ids_named_as_time_are_ordered_numerically():
    table = pd.DataFrame({"patient": "p", "visit": ["10", "9", "1"], "code": ["C", "B", "A"]})
    assert format_visits(read_table(table, time="visit")) == ["A | B | C"]


def test_full_width_digits_are_normalized():
    table = pd.DataFrame({"patient": ["7", "７"], "visit": [1, 2], "code": ["0389", "０３８９"]})
    assert format_visits(read_table(table)) == ["0389 | 0389"]


def test_history_excludes_target_visit():
    visits = build_visits("A | B C | A", "D", "B | D")
    assert format_visits(visits.get_histories(visits.returns)) == ["A", "A | B C", "B"]
    assert format_visits(visits.take(np.array([2, 0])).reindex_codes(["A", "B", "D", "E"])) == [
        "B | D",
        "A | B | A",
    ]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"code": [389, 4019, 250]}, {}, "'389' in row 0 .* stored as a number"),
        ({"code": ["A", "#REF!", "C"]}, {}, "'#REF!' in row 1 .* spreadsheet error"),
        ({"code": ""}, {}, "has 0 distinct codes"),
        ({"patient": [0, None, 0]}, {}, "'patient' is empty in row 1"),
        ({"visit": [0, None, 1]}, {}, "'visit' is empty in row 1"),
        ({"visit": ["x", "x", "y"]}, {"time": "visit"}, "'visit' has 'x' in row 0 .* not a time"),
        ({"day": [1, 2, 3]}, {"time": "day"}, "different values of 'day' in row 0 .* row 1"),
        ({}, {"time": "patient"}, "three different columns"),
        ({}, {"time": "day"}, "no column 'day'"),
    ],
)
def test_invalid_input_error_names_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        read_table(build_table("A B | C").assign(**change), **options)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (" | ".join("A" * 1001), "patient in row 0 .* 1,001 visits"),
        (" ".join(f"C{item}" for item in range(1001)), "visit in row 0 .* 1,001 codes"),
    ],
    ids=["visits", "codes"],
)
def test_size_limits_are_enforced(record, message):
    with pytest.raises(ValueError, match=message):
        build_visits(record)

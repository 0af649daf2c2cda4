from pathlib import Path

import pandas as pd
import pytest
import safetensors.numpy

from benchmarks.cohorts import generate_visits
from logic_reward import fit_diagnoses, load_diagnoses
from tests.logic_reward.applications.diagnoses.records import build_table

VERSION_1_MODEL = Path(__file__).parents[1] / "storage" / "release_0_2_0" / "diagnoses"


@pytest.fixture(scope="module")
def table():
    """Return 40 patients, of whom four have the code Q9876 at every visit."""
    common = generate_visits(40)
    return pd.concat([common, common[common["patient"] < 4].assign(code="Q9876")])


@pytest.fixture(scope="module")
def model(table):
    return fit_diagnoses(table, max_rules=2)


def reverse_visit_ids(table):
    return table.assign(visit=9000 - 10 * table["patient"] - table["visit"])


def test_saved_model_has_no_rare_code_or_small_total(model, tmp_path):
    model.save(tmp_path)
    assert not any(b"Q9876" in path.read_bytes() for path in tmp_path.iterdir())
    tensors = safetensors.numpy.load_file(next(tmp_path.glob("*.safetensors")))
    for name in ("in_visits", "in_returns", "exposure", "recurred", "followed/total"):
        assert ((tensors[name] == 0) | (tensors[name] >= 5)).all()
    assert "under 5 patients are suppressed" in repr(load_diagnoses(tmp_path))


def test_rare_code_is_predicted_only_for_patient_who_had_it(model):
    predictions = model.predict(build_table("0000", "0000 Q9876", "9999"), top=500)
    assert predictions["patient"][predictions["code"] == "Q9876"].tolist() == [1]
    assert "9999" in set(model.predict(build_table("9999"), top=500)["code"])


def test_min_patients_sets_threshold(table):
    assert "Q9876" in fit_diagnoses(table, max_rules=1, min_patients=4).statistics.codes
    with pytest.raises(ValueError, match=r"min_patients=41 needs 41 patients .* there are 40"):
        fit_diagnoses(table, min_patients=41)


def test_fit_orders_by_time_column_by_default(model, table):
    refitted = fit_diagnoses(reverse_visit_ids(table), max_rules=2)
    assert refitted.rules == model.rules
    assert refitted.columns["time"] == "time"


def test_predict_and_evaluate_never_order_by_id(model, table):
    reversed_ids = reverse_visit_ids(table)
    renamed = reversed_ids.rename(columns={"time": "admitted"})
    numbered = table.drop(columns="time")
    pd.testing.assert_frame_equal(model.predict(reversed_ids), model.predict(numbered))
    assert model.evaluate(renamed, time="admitted") == model.evaluate(numbered)
    for method in (model.predict, model.evaluate):
        with pytest.raises(ValueError, match="order of the visits is unknown"):
            method(reversed_ids.drop(columns="time"))


def test_version_1_model_keeps_its_order_after_saving_again(table, tmp_path):
    original = load_diagnoses(VERSION_1_MODEL)
    original.save(tmp_path)
    expected = original.predict(table)
    ids_only = table.assign(visit=500 + table["visit"]).drop(columns="time")
    pd.testing.assert_frame_equal(load_diagnoses(tmp_path).predict(ids_only), expected)

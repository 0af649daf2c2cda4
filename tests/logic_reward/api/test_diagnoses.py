import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from benchmarks.cohorts import generate_visits
from benchmarks.snippets import read_python_blocks, run_blocks
from logic_reward.api.diagnoses import fit_diagnoses, load_diagnoses
from logic_reward.storage.archive import StorageError
from tests.logic_reward.applications.diagnoses.records import build_table


@pytest.fixture(scope="module")
def model():
    table = generate_visits(300)
    return fit_diagnoses(
        table.assign(patient="secret-" + table["patient"].astype(str)), max_rules=4
    )


@pytest.fixture(scope="module")
def test_table():
    return generate_visits(100, seed=1)


def test_fit_recovers_planted_illness_and_chronic_code(model, test_table):
    # The illness's 20 codes hold 55% of a visit's. Chance is 17%, and the history alone gives 38%.
    assert model.evaluate(test_table)["R@20"] > 50
    best = model.predict(build_table("0000 0012 0291 | 0030 0291 | 0291 0042 0060"), top=1)
    assert best["code"].tolist() == ["0291"]
    assert "where profile(X) := the log of" in repr(model)


def test_rule_contributions_sum_to_log_odds(model, test_table):
    actual = model.predict(test_table, top=3)
    assert actual[["patient", "rank"]].to_numpy().tolist() == [
        [patient, rank] for patient in range(100) for rank in (1, 2, 3)
    ]
    sums = [sum(float(term.split()[0]) for term in text.split("; ")) for text in actual["rules"]]
    intercept = dict(model.rules.intercepts)["diagnose"]
    assert logit(actual["probability"].to_numpy()) == pytest.approx(
        np.add(sums, intercept), abs=0.03
    )


def test_probabilities_are_roughly_calibrated(model, test_table):
    is_last = test_table["visit"] == test_table.groupby("patient")["visit"].transform("max")
    actual = model.predict(test_table[~is_last], top=120)
    actual = actual.merge(test_table[is_last].drop_duplicates(), "left", on=["patient", "code"])
    bands = pd.qcut(actual["probability"], [0, 0.5, 0.9, 1])
    means = (
        actual.assign(came=actual["visit"].notna()).groupby(bands)[["came", "probability"]].mean()
    )
    assert means["came"].tolist() == pytest.approx(means["probability"].tolist(), rel=0.4)
    assert actual["probability"].sum() == pytest.approx(actual["visit"].count(), rel=0.1)


def test_unseen_code_is_predicted_only_for_its_patient(model):
    actual = model.predict(build_table("NEW 0000 | NEW | NEW", "0000"), top=500)
    assert actual.groupby("patient").size().tolist() == [121, 120]
    assert actual["code"][0] == "NEW"
    alone = model.predict(build_table("0000"), top=500)
    assert alone["code"].tolist() == actual["code"][121:].tolist()


def test_save_load(model, test_table, tmp_path):
    model.save(tmp_path)
    loaded = load_diagnoses(tmp_path)
    assert repr(loaded) == repr(model)
    pd.testing.assert_frame_equal(loaded.predict(test_table), model.predict(test_table))
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())
    with pytest.raises(FileExistsError):
        model.save(tmp_path)
    next(tmp_path.glob("*.safetensors")).write_bytes(b"cut")
    with pytest.raises(StorageError, match="damaged"):
        load_diagnoses(tmp_path)


def test_fit_is_independent_of_row_order_and_format(tmp_path):
    table = generate_visits(30)
    names = {"patient": "who", "visit": "stay", "code": "icd", "time": "when"}
    table.sample(frac=1, random_state=0).rename(columns=names).to_csv(tmp_path / "a.csv")
    from_file = fit_diagnoses(tmp_path / "a.csv", **names, max_rules=2)
    assert from_file.rules == fit_diagnoses(table, max_rules=2).rules
    assert len(from_file.predict(tmp_path / "a.csv")) == 300


def test_independent_visits_give_no_history_rule():
    rng = np.random.default_rng(0)
    codes = rng.zipf(1.3, 6000).clip(max=900).astype(str)
    table = pd.DataFrame({"patient": np.arange(6000) // 20, "visit": np.arange(6000) % 2})
    rules = fit_diagnoses(table.assign(code=codes)).rules
    assert rules.predicates == {"base_rate"}


@pytest.mark.parametrize("records", [["A | A"] * 5, [f"A{n} | B{n}" for n in range(5)]])
def test_minimal_table_gives_valid_probabilities(records):
    table = build_table(*records)
    assert fit_diagnoses(table).predict(table)["probability"].between(0, 1).all()


def test_invalid_input_error_names_cause(model, test_table):
    with pytest.raises(ValueError, match=r"needs 5 patients .* there are 4"):
        fit_diagnoses(build_table(*["A | B"] * 4, "A"))
    with pytest.raises(ValueError, match="max_rules must be"):
        fit_diagnoses(test_table, max_rules=0)
    with pytest.raises(ValueError, match="top must be"):
        model.predict(test_table, top=0)
    with pytest.raises(ValueError, match=r"none of the codes .* like '000\.0'"):
        model.predict(build_table("000.0"))
    with pytest.raises(ValueError, match="none of the codes"):
        model.predict(build_table("I10 E119 9999"))
    with pytest.raises(ValueError, match="No patient has two visits"):
        model.evaluate(build_table("0000"))


def test_documented_example_ranks_expected_codes(public_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mimic-iv-demo").symlink_to(public_data / "mimic-iv-demo")
    page = run_blocks(read_python_blocks("docs/clinical.md#next-visit-diagnoses"))
    assert page["likeliest"]["code"].tolist()[:2] == ["25000", "4280"]

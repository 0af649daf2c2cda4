"""Predictions for Parquet in batches equal those in memory."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from logic_reward import LogWarning, fit
from logic_reward.cli.predict import predict_log
from logic_reward.data.example import example_log

KEYS = {"episode": "stay", "time": "hour", "action": "treatment"}
# ru_maxrss would include the memory of the parent process before it ran this one.
MEASURE_PEAK = """
import sys, logic_reward
model = logic_reward.load(sys.argv[1])
for path in sys.argv[2:]:
    count = sum(map(len, model.iter_predictions(path, 20_000)))
    print(count, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.fixture(scope="module")
def model():
    fitted = fit(example_log(40), **KEYS, max_rules=1, boosting=False)
    return fitted.with_rules(
        "vasopressor, previous treatment = vasopressor, lactate rising weight 3\n"
        "antipyretic, per previous temperature weight 0.1\n"
        "none, hour > 16 weight 1"
    )


@pytest.mark.parametrize("partition_cols", [None, ["ward"], ["stay"]])
@pytest.mark.parametrize("batch_size", [5, 100])
def test_batches_equal_one_prediction(model, tmp_path, batch_size, partition_cols):
    log = example_log(12 if batch_size == 5 else 30, seed=1).assign(ward=lambda log: log.stay % 3)
    log.to_parquet(
        path := tmp_path / "log.parquet", partition_cols=partition_cols, row_group_size=70
    )
    batches = list(model.iter_predictions(path, batch_size))
    assert len(batches) >= 4
    assert max(map(len, batches)) <= batch_size + 12
    actual = pd.concat(batches)
    expected = model.predict_proba(path).add_prefix("p_")
    pd.testing.assert_frame_equal(actual.drop(columns=["stay", "hour"]), expected, check_exact=True)
    by_key = model.predict_proba(log).set_axis(pd.MultiIndex.from_frame(log[["stay", "hour"]]))
    actual["stay"] = actual["stay"].astype(int)
    assert (actual.set_index(["stay", "hour"]).sort_index().to_numpy() == by_key.to_numpy()).all()


def test_interleaved_episodes_are_streamed_only_without_history(model, tmp_path):
    example_log(30).sort_values("hour").to_parquet(path := tmp_path / "log.parquet")
    with pytest.warns(LogWarning, match="read into memory whole, since the episode of row 31 "):
        (batch,) = model.iter_predictions(path, 100)
    assert (batch.filter(like="p_").to_numpy() == model.predict_proba(path).to_numpy()).all()
    memoryless = model.with_rules("antipyretic, temperature > 38 weight 2")
    assert list(map(len, memoryless.iter_predictions(path, 100))) == [100, 100, 100, 60]


def test_long_table_keeps_each_decision_in_one_batch(tmp_path):
    rng = np.random.default_rng(0)
    offers = pd.DataFrame({"trip": np.repeat(range(100), 3), "mode": ["bus", "car", "rail"] * 100})
    offers["price"] = rng.permutation(300)
    offers["chosen"] = offers["price"] == offers.groupby("trip")["price"].transform("min")
    model = fit(offers, episode="trip", alternative="mode", action="chosen", boosting=False)
    offers.to_parquet(path := tmp_path / "offers.parquet")
    actual = pd.concat(model.iter_predictions(path, 100))["probability"]
    assert actual.tolist() == model.predict_proba(offers)["probability"].tolist()


def test_error_names_row_of_whole_file(model, tmp_path):
    log = example_log(30)
    log.loc[250, "treatment"] = "leeches"
    log.to_parquet(path := tmp_path / "log.parquet")
    with pytest.raises(ValueError, match=r"'leeches' in row 251 of log\.parquet"):
        list(model.iter_predictions(path, 100))


def test_command_prints_same_text_in_batches(model, tmp_path, capsys, monkeypatch):
    model.save(tmp_path / "run")
    example_log(30).to_parquet(path := tmp_path / "log.parquet")
    predict_log(tmp_path / "run", path)
    expected = capsys.readouterr().out
    monkeypatch.setattr("logic_reward.api.logs._MAX_BATCH_ROWS", 100)
    predict_log(tmp_path / "run", path)
    assert capsys.readouterr().out == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_does_not_grow_with_row_count(model, tmp_path):
    model.save(tmp_path / "run")
    paths = [tmp_path / "short.parquet", tmp_path / "long.parquet"]
    for path, stay_count in zip(paths, (8_000, 48_000), strict=True):
        example_log(stay_count).to_parquet(path)
    command = [sys.executable, "-c", MEASURE_PEAK, tmp_path / "run", *paths]
    output = subprocess.check_output(command, text=True).split()
    short_count, short_peak, long_count, long_peak = map(int, output)
    assert (short_count, long_count) == (96_000, 576_000)
    # In memory, the further rows would take over 150,000 kB.
    assert long_peak - short_peak < 30_000

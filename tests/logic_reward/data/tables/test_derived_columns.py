"""Derived columns: their values against loops over the rows, leakage, and the Python export."""

import runpy
import statistics
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from logic_reward.api.model import Model
from logic_reward.data.logs import read_log
from logic_reward.data.tables.associations import describe_outcome_evidence
from logic_reward.data.tables.inputs import prepare_inputs
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.tree import Tree

KEYS = {"episode": "case", "time": "when", "action": "arm", "outcomes": ["pay", "grade"]}


def make_log(seed=0, cases=30, length=8):
    rng, count = np.random.default_rng(seed), cases * length
    minutes = np.cumsum(rng.integers(60, 900, count))
    frame = pd.DataFrame(
        {
            "case": np.arange(count) // length,
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min"),
            "arm": rng.choice(["left", "right"], count),
            "pay": rng.integers(0, 90, count) / 10,
            "grade": rng.choice(["good", "fair", "poor"], count),
            "level": rng.normal(size=count).round(2),
        }
    )
    return frame.mask(
        pd.DataFrame(rng.random((count, 2)) < 0.3, columns=["pay", "level"]).reindex(
            columns=frame.columns, fill_value=False
        )
    )


def derive_frame(frame, **options):
    inputs = prepare_inputs(read_log(frame, **KEYS | options))
    return pd.DataFrame({name: inputs.log.columns[name] for name in inputs.names}, frame.index)


def compute_mean(values):
    return statistics.mean(values) if len(values) else np.nan


def get_last(values):
    return values.iloc[-1] if len(values) else np.nan


def test_values_match_loop_over_shuffled_rows():
    frame = make_log(cases=10).sample(frac=1, random_state=0)
    actual = derive_frame(frame)
    for index, row in frame.iterrows():
        earlier = frame[(frame["case"] == row["case"]) & (frame["when"] < row["when"])]
        earlier = earlier.sort_values("when")
        left, right = (earlier["pay"][earlier["arm"] == arm].dropna() for arm in ("left", "right"))
        hours = (row["when"] - earlier["when"]).dt.total_seconds() / 3600
        previous_level = get_last(earlier["level"].dropna())
        expected = {
            "step number": len(earlier) + 1,
            "elapsed hours": max(hours, default=0),
            "hours since previous": get_last(hours),
            "hour of day": row["when"].hour + row["when"].minute / 60,
            "day of week": row["when"].day_name(),
            "previous level": previous_level,
            "latest level": previous_level if np.isnan(row["level"]) else row["level"],
            "previous pay": get_last(earlier["pay"].dropna()),
            "mean pay": compute_mean(earlier["pay"].dropna()),
            "count of pay": earlier["pay"].count(),
            "previous pay after left": get_last(left),
            "count of pay after right": len(right),
            "mean pay after left minus after right": compute_mean(left) - compute_mean(right),
            "previous grade": get_last(earlier["grade"]),
            "share of grade good": compute_mean((earlier["grade"] == "good").tolist()),
        }
        assert actual.loc[index, list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)
    assert not {"pay", "grade"} & set(actual)


@pytest.mark.parametrize("options", [{}, {"action": "pay", "action_type": "continuous"}])
def test_no_column_reads_own_outcome_own_action_or_later_row(options):
    frame, other = (make_log(seed).fillna({"pay": 1.0}) for seed in (0, 1))
    options = options | ({"outcomes": ["grade", "arm"]} if options else {})
    step = frame.groupby("case").cumcount()
    changed = frame.copy()
    for name in ("arm", "pay", "grade"):
        changed[name] = frame[name].mask(step >= 4, other[name])
    changed["level"] = frame["level"].mask(step > 4, other["level"])
    changed["when"] += pd.to_timedelta((step > 4) * 7, "h")
    before, after = derive_frame(frame, **options), derive_frame(changed, **options)
    assert len(before.columns) > 15
    pd.testing.assert_frame_equal(before[step <= 4], after[step <= 4])
    assert (before != after)[step > 4].drop(columns="step number").any().all()


def test_outcome_that_is_copied_into_every_row_reaches_no_row():
    frame = make_log().assign(pay=lambda frame: frame["case"] % 7 * 1.5)
    inputs = prepare_inputs(read_log(frame, **KEYS))
    assert "would reveal its end" in inputs.layout.left_out["pay"]
    assert not [name for name in inputs.names if "pay" in name]
    rare_event = (frame.index == 3).astype(int)
    assert "previous pay" in derive_frame(frame.assign(pay=rare_event))


def test_features_select_time_columns_only_if_listed():
    assert list(derive_frame(make_log(), features="level", outcomes=())) == [
        "level",
        "previous level",
        "latest level",
    ]
    assert "hour of day" in derive_frame(make_log(), features="when")


def test_only_columns_whose_order_decides_are_compared():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 30))).add_prefix("x")
    frame["sold"] = (frame["x3"] > frame["x17"]) ^ (rng.random(1000) < 0.1)
    assert list(prepare_inputs(read_log(frame, action="sold")).layout.derived) == ["x17 minus x3"]
    frame["sold"] = frame["x3"] > 0.5
    assert not prepare_inputs(read_log(frame, action="sold")).layout.derived


def test_column_that_follows_action_is_told_from_measurement():
    rng, shape = np.random.default_rng(0), (200, 10)
    level = rng.normal(size=shape).cumsum(axis=1) / 2
    arm = (level + rng.normal(size=shape) > 0).astype(int)
    points = np.take_along_axis(rng.normal(size=(200, 2)), arm, 1) + rng.normal(size=shape) / 2
    columns = {"case": np.indices(shape)[0], "arm": arm, "level": level, "points": points}
    frame = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    log = read_log(frame, episode="case", action="arm")
    assert "follows the action" in describe_outcome_evidence(log, "points")
    assert describe_outcome_evidence(log, "level") is None


def test_python_export_computes_history_of_continuous_action(tmp_path):
    frame = make_log(cases=10).fillna({"pay": 1.0})
    inputs = prepare_inputs(
        read_log(frame, episode="case", time="when", action="pay", action_type="continuous")
    )
    layout, distribution = (
        replace(inputs.layout, action_type="continuous"),
        Gaussian((0,), (1e9,), (1,)),
    )
    tree = Tree((), (("pay", 0.0),), from_log=True, distribution=distribution)
    names = ["previous pay", "third last pay", "mean pay"]
    model = Model(inputs.build_vocabulary(), ((1.0, tree),), "", layout=layout)
    model = model.with_rules("\n".join(f"pay, per {name} weight 1" for name in names))
    expected = model.predict(frame).to_numpy()
    np.testing.assert_allclose(
        compute_exported_scores(model, frame, tmp_path)[:, 0], expected, atol=1e-5
    )
    first, second = frame.to_dict("records")[:2]
    select_action = runpy.run_path(str(tmp_path / "policy.py"))["select_action"]
    assert select_action(second, [first]) == pytest.approx(expected[1])


def compute_exported_scores(model, frame, directory):
    model.export(directory / "policy.py", overwrite=True)
    compute_scores = runpy.run_path(str(directory / "policy.py"))["compute_scores"]
    episodes = [rows.to_dict("records") for _, rows in frame.groupby("case")]
    return np.array(
        [compute_scores(row, rows[:index]) for rows in episodes for index, row in enumerate(rows)]
    )


def test_python_export_computes_same_columns(tmp_path):
    frame = make_log(cases=10)
    inputs = prepare_inputs(read_log(frame, **KEYS))
    layout = replace(inputs.layout, transitions=[])
    vocabulary = inputs.build_vocabulary()
    tree = Tree((), (("left", 0.0), ("right", 0.0)), from_log=True)
    rules = [
        f"left, per {name} weight 0.01"
        for name in layout.derived
        if isinstance(inputs.log.columns[name], np.ndarray)
    ]
    rules += ["right, day of week = Monday weight 1", "right, previous grade = fair weight 2"]
    model = Model(vocabulary, ((1.0, tree),), "", layout=layout).with_rules("\n".join(rules))
    probabilities = model.predict_proba(frame)
    for source in (frame, frame.assign(when=frame["when"].astype(str))):
        scores = compute_exported_scores(model, source, tmp_path)
        expected = np.log(probabilities["left"] / probabilities["right"])
        np.testing.assert_allclose(scores[:, 0] - scores[:, 1], expected, atol=1e-5)

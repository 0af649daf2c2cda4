"""Choices among alternatives, in long and wide tables, against a softmax computed by pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from logic_reward import load
from logic_reward.api.model import Model
from logic_reward.data.logs import read_log
from logic_reward.data.logs.roles import split_attribute
from logic_reward.data.tables.action_values import encode_action_values
from logic_reward.data.tables.formats import reject_long_format
from logic_reward.data.tables.inputs import prepare_inputs
from logic_reward.rules.tree import Tree

MODES = ["bus", "car", "train"]
LONG = {"episode": "trip", "alternative": "mode", "action": "chosen"}
RULES = """
choose(X), lowest price(X)                     weight 1
choose(X), per clip(minutes(X) - 20, 0, 30)    weight -0.1
choose(X), {identity}(X) = car, income > 50    weight 2
choose(X), price(X) <= 3                       weight 0.5
"""


def make_trips(count=60, seed=0):
    """Return a long table in which the car is unavailable on a third of the trips."""
    rng = np.random.default_rng(seed)
    trip = np.arange(3 * count) // 3
    frame = pd.DataFrame(
        {
            "trip": trip,
            "mode": MODES * count,
            "price": rng.integers(1, 10, len(trip)),
            "minutes": rng.integers(10, 70, len(trip)),
            "income": rng.integers(20, 90, count)[trip],
        }
    )
    frame["offered"] = ((frame["mode"] != "car") | (trip % 3 > 0)).astype(int)
    draws = (rng.random(len(trip)) * frame["offered"]).groupby(trip)
    return frame.assign(chosen=(draws.rank(ascending=False) == 1).astype(int))


def convert_to_wide(frame):
    wide = frame.pivot(index="trip", columns="mode", values=["price", "minutes", "offered"])
    wide.columns = [f"{mode.upper()}_{name}" for name, mode in wide.columns]
    chosen = frame[frame["chosen"] == 1].set_index("trip")
    return wide.assign(income=chosen["income"], choice=chosen["mode"].map(MODES.index) + 1)


def compute_expected(frame):
    is_offered = frame["offered"] == 1
    lowest = frame["price"].where(is_offered).groupby(frame["trip"]).transform("min")
    scores = (frame["price"] == lowest) - 0.1 * (frame["minutes"] - 20).clip(0, 30)
    scores += 2 * ((frame["mode"] == "car") & (frame["income"] > 50)) + 0.5 * (frame["price"] <= 3)
    odds = np.exp(scores) * is_offered
    return odds / odds.groupby(frame["trip"]).transform("sum")


def build_model(frame, rules, alternatives=None, predicates=None, **options):
    log = read_log(frame, alternative_names=list((alternatives or {}).values()), **options)
    inputs = prepare_inputs(log, alternatives=alternatives, predicates=predicates)
    vocabulary = inputs.build_vocabulary()
    layout = replace(
        inputs.layout,
        transitions=[[1, 1, 1]],
        action_values=encode_action_values(inputs.log, frame),
    )
    tree = Tree((), (("choose", 0.0),), from_log=True)
    return Model(vocabulary, ((1.0, tree),), "", layout=layout).with_rules(rules)


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    model = build_model(make_trips(), RULES.format(identity="mode"), **LONG, available="offered")
    model.save(directory := tmp_path_factory.mktemp("long"))
    return load(directory)


def test_long_table_has_one_probability_per_row(long_model):
    frame = make_trips(seed=1).sample(frac=1, random_state=0)
    expected = compute_expected(frame)
    actual = long_model.predict_proba(frame.drop(columns="chosen"))
    pd.testing.assert_frame_equal(actual, expected.to_frame("probability"), atol=1e-6)
    assert (actual["probability"][frame["offered"] == 0] == 0).all()
    predicted = long_model.predict(frame)
    assert (predicted.groupby(frame["trip"]).sum() == 1).all()
    assert np.allclose(expected[predicted == 1].sort_index(), expected.groupby(frame["trip"]).max())
    loss = -np.log(expected[frame["chosen"] == 1]).mean()
    assert long_model.assess(frame).overall["rules"].log_loss == pytest.approx(loss)


def test_absent_rows_and_new_alternatives_use_same_rules(long_model):
    frame = make_trips(seed=2).query("offered == 1")
    extra = frame.query("mode == 'bus'").assign(mode="ferry", price=2, chosen=0)
    frame = pd.concat([frame, extra], ignore_index=True)
    actual = long_model.predict_proba(frame)["probability"]
    np.testing.assert_allclose(actual, compute_expected(frame), atol=1e-6)


def test_printed_rules_parse_and_steps_name_alternatives(long_model):
    text = str(long_model.rules)
    assert "mode(X) = car" in text
    assert "per clip(minutes(X) - 20, 0, 30)" in text
    assert long_model.with_rules(text).rules == long_model.rules
    frame = make_trips()
    (step,) = long_model.explain(frame, 4).steps
    assert step.chosen.name == frame.query("trip == 4 and chosen == 1")["mode"].item()


def test_wide_table_equals_long_table():
    names = {"1": "bus", "2": "car", "3": "train"}
    rules = RULES.format(identity="alternative")
    model = build_model(
        convert_to_wide(make_trips()), rules, names, action="choice", available="offered"
    )
    frame = make_trips(seed=1)
    actual = model.predict_proba(wide := convert_to_wide(frame))
    assert list(actual) == ["1", "2", "3"]
    np.testing.assert_allclose(actual.to_numpy().ravel(), compute_expected(frame), atol=1e-6)
    assert model.predict(wide).tolist() == (actual.to_numpy().argmax(axis=1) + 1).tolist()
    assert model.transform(wide)["price(bus)"].equals(wide["BUS_price"].astype(float))


def test_user_predicate_compares_attribute_with_shared_column():
    frame = make_trips()
    predicates = {"slow": "minutes > income and not lowest price"}
    model = build_model(frame, "choose(X), slow(X) weight 1", predicates=predicates, **LONG)
    is_dear = frame["price"] > frame.groupby("trip")["price"].transform("min")
    odds = np.exp(((frame["minutes"] > frame["income"]) & is_dear).astype(float))
    expected = odds / odds.groupby(frame["trip"]).transform("sum")
    np.testing.assert_allclose(model.predict_proba(frame)["probability"], expected, atol=1e-6)


def test_outcomes_reach_only_later_decisions_of_same_alternative():
    frame = make_trips().assign(person=lambda frame: frame["trip"] // 6)
    frame["rating"] = (frame["minutes"] % 5).where(frame["chosen"] == 1)
    rules = (
        "choose(X), per mean rating when chosen(X) weight 1\nchoose(X), previous choice(X) weight 2"
    )
    keys = LONG | {"episode": "person", "time": "trip"}
    model = build_model(frame, rules, **keys, outcomes="rating")
    groups = frame.groupby(["person", "mode"])
    means = groups["rating"].transform(lambda values: values.expanding().mean().shift())
    odds = np.exp(means.fillna(0) + 2 * groups["chosen"].shift(fill_value=0))
    expected = odds / odds.groupby(frame["trip"]).transform("sum")
    np.testing.assert_allclose(model.predict_proba(frame)["probability"], expected, atol=1e-6)
    prices = frame[frame["chosen"] == 1].groupby("person")["price"]
    expected = prices.transform(lambda values: values.expanding().mean().shift())
    np.testing.assert_allclose(model.transform(frame)["mean chosen price"], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"chosen": 1}, "Both row 0 .* and row 1 .* are chosen in one decision"),
        ({"chosen": lambda frame: frame["chosen"] * (frame["trip"] != 2)}, "marks no row .* row 6"),
        ({"mode": "bus"}, "'bus' occurs twice in one decision"),
        ({"offered": lambda frame: 1 - frame["chosen"]}, "row 0 .* marked as unavailable"),
        ({"offered": 2}, "must hold 1 and 0"),
        ({"chosen": "plane"}, "'plane' .* must be 1 in the chosen row"),
    ],
)
def test_invalid_long_table_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        prepare_inputs(read_log(make_trips().assign(**change), **LONG, available="offered"))


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"episode": "trip"},
        {"episode": "trip", "time": "number"},
        {"episode": "person"},
        {"episode": "person", "time": "trip"},
        {"group": "person"},
        {"episode": "person", "features": "price"},
    ],
)
def test_undeclared_long_table_is_rejected(keys):
    frame = make_trips().assign(person=lambda frame: frame["trip"] // 6, number=[1, 2, 3] * 60)
    with pytest.raises(ValueError, match=r"long table .* as alternative"):
        reject_long_format(read_log(frame, action="chosen", **keys))


def test_episodes_that_end_with_one_action_are_not_long_table():
    frame = pd.DataFrame({"case": np.arange(200) // 5, "stop": np.arange(200) % 5 == 4})
    assert reject_long_format(read_log(frame, episode="case", action="stop")) is None


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("CAR_TT", ("car", "TT")),
        ("price.car", ("car", "price")),
        ("carCost", ("car", "Cost")),
        ("time_red_bus_min", ("red bus", "time_min")),
        ("price2", ("2", "price")),
        ("price12", None),
        ("cargo_weight", None),
        ("car", None),
    ],
)
def test_attribute_is_column_name_without_alternative(column, expected):
    assert split_attribute(column, ["car", "bus", "red bus", "2"]) == expected

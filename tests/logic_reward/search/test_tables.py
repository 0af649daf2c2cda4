"""The search on tables recovers planted models of every kind, and respects its constraints."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import logic_reward
from logic_reward.explain.program import format_logic_program
from logic_reward.objectives.design import Design, fit_design
from logic_reward.objectives.tabular import SoftmaxLoss
from logic_reward.rules.rule import Atom
from logic_reward.search.tables.atoms import AtomMatrixBuilder

ROW_COUNT = 2000


def fit_table(table, **options):
    options = {"action": "y", "max_rules": 3, "boosting": False} | options
    return logic_reward.fit_log(table, keep=[name for name in table if name in "xz"], **options)


def sample_choices(scores, rng):
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    return pd.DataFrame({"x": rng.uniform(0, 10, ROW_COUNT), "z": rng.random(ROW_COUNT) < 0.5})


def test_fisher_scoring_matches_logistic_regression(rng):
    inputs = rng.normal(size=(3, 500))
    labels = rng.logistic(inputs[0] - 0.5 * inputs[1] + 1) > 0

    class NoiselessLoss(SoftmaxLoss):
        noise_bounds = (1e-9, 1e-9)

    loss = NoiselessLoss(np.array([~labels, labels], np.float32), np.full((2, 1), 0.5))
    design = Design([(1, row) for row in (np.ones(500), *inputs)], (2, 500))
    point = fit_design(design, loss, np.zeros(5), np.zeros((2, 4)), np.zeros(4)).point
    expected = LogisticRegression(C=1e6).fit(inputs.T, labels)
    assert point[:4] == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=0.04)
    # A weight that is not significant shrinks by a larger share than one that is.
    shrunk = fit_design(design, loss, point, np.outer([0, 9], [0, 1, 1, 1]), np.zeros(4)).point
    assert 0 < shrunk[3] / point[3] < 0.8 < shrunk[1] / point[1] < 1


def test_histogram_sums_match_direct_sums(rng):
    x, statistics = rng.integers(0, 5, 300).astype(float), rng.normal(size=(2, 300))
    columns = [[x > 0, x > 1, x > 2, x > 3, x.clip(1, 3)], [rng.random(300) < 0.9]]
    builder, atoms = AtomMatrixBuilder(), []
    for values in columns:
        new = [Atom(f"{len(atoms)} {i}", numeric=v.dtype != bool) for i, v in enumerate(values)]
        builder.add_column(new, values)
        atoms += new
    matrix, dense = builder.build_matrix(dict.fromkeys(atoms, 0)), np.vstack(columns)
    sums = matrix.sum_by_cell(statistics)
    expected = np.stack([statistics @ dense.T, statistics @ (1 - dense).T], axis=1)
    assert matrix.sum_by_literal(sums) == pytest.approx(expected)
    assert matrix.sum_by_literal(sums, squared=True)[:, 0] == pytest.approx(statistics @ dense.T**2)


def test_one_rule_moves_several_actions(table, rng):
    scores = np.outer(table.z, [2, -2, 0, 0]) + np.array([0, 1, 1, 0.5])
    table["y"] = np.array(["a", "b", "c", "d"])[sample_choices(scores, rng)]
    model = fit_table(table)
    assert [len(node.weights) for node in model.rules] == [2]
    expected = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    assert np.abs(model.predict_proba(table).to_numpy() - expected).max() < 0.04


def test_term_is_calibrated_and_zero_where_missing(table, rng):
    table["x"] = table.x.mask(rng.random(ROW_COUNT) < 0.05)
    log_odds = 0.5 * table.x.fillna(0) - 3
    table["y"] = (rng.logistic(log_odds) > 0).astype(int)
    model = fit_table(table)
    assert [bool(rule.per_unit) for rule in model.rules.rules] == [True]
    errors = model.predict_proba(table).iloc[:, 1] - 1 / (1 + np.exp(-log_odds))
    assert errors.abs().mean() < 0.02
    assert model.with_rules(str(model.rules)).rules == model.rules
    assert "term(0," in format_logic_program(model.rules)
    assert not any(rule.per_unit for rule in fit_table(table, linear=False).rules.rules)


def test_numeric_fit_ignores_outliers_and_keeps_enough_digits(table, rng):
    expected = 10_000 + 2 * table.x * table.z
    table["y"] = rng.normal(expected, 0.3) + 500 * (rng.random(ROW_COUNT) < 0.01)
    model = fit_table(table, action_type="continuous")
    assert (model.predict(table) - expected).abs().mean() < 0.1


def test_pinned_term_gets_its_weight(table, rng):
    table["y"] = (rng.logistic(0.8 * (table.x - 3).clip(0, 4) - 2) > 0).astype(int)
    (node,) = fit_table(table, pins="1, per clip(x - 3, 0, 4)", max_rules=1).rules
    assert (str(node.rule), node.weight) == (
        "1, per clip(x - 3, 0, 4)",
        pytest.approx(0.8, abs=0.1),
    )


def test_ordered_weights_are_proportional_to_rank(table, rng):
    table["y"] = sample_choices(np.outer(table.z, [0, 0.6, 1.2, 1.8]), rng)
    (node,) = fit_table(table, action_type="ordered").rules
    assert str(node.rule) == "3, z"
    assert node.weights == pytest.approx({"3": 1.8, "2": 1.2, "1": 0.6}, rel=0.15)
    with pytest.raises(ValueError, match="written for the highest level"):
        fit_table(table, action_type="ordered", pins="1, z")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("action_type", ["categorical", "continuous"])
def test_monotone_constraint_holds_against_the_data(table, rng, sign, action_type):
    latent = rng.logistic(3 - (table.x - 5).abs() * (1 + table.z))
    table["y"] = latent if action_type == "continuous" else (latent > 0).astype(int)
    model = fit_table(table[:800], action_type=action_type, monotone={"x": sign})
    for z in (False, True):
        grid = pd.DataFrame({"x": np.linspace(-5, 15, 200), "z": z})
        is_numeric = action_type == "continuous"
        values = model.predict(grid) if is_numeric else model.predict_proba(grid).iloc[:, 1]
        assert (sign * np.diff(values) >= 0).all()
    assert any("x" in str(rule) for rule in model.rules.rules)


def test_sample_weights_are_frequencies(table, rng):
    table["y"] = (rng.random(ROW_COUNT) < 0.2 + 0.4 * table.z).astype(int)
    weights = np.where(table.y == 1, 3, 1) * (table.x > 1)
    model = fit_table(table.drop(columns="x"), sample_weight=weights)
    expected = (table.y * weights).groupby(table.z).sum() / weights.groupby(table.z).sum()
    actual = model.predict_proba(pd.DataFrame({"z": [False, True]})).iloc[:, 1]
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)


def test_one_weight_serves_all_alternatives(rng):
    prices = rng.uniform(1, 9, (1000, 3)).round(2)
    is_chosen = np.eye(3, dtype=int)[sample_choices(-0.5 * prices, rng)]
    situation, offer = np.divmod(np.arange(prices.size), 3)
    table = pd.DataFrame({"id": situation, "offer": offer, "price": prices.ravel()})
    (node,) = fit_table(table.assign(y=is_chosen.ravel()), episode="id", alternative="offer").rules
    assert (str(node.rule), node.weight) == (
        "choose(X), per price(X)",
        pytest.approx(-0.5, abs=0.05),
    )

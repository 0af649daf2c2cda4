"""What a table's model stores, prints and predicts."""

import warnings

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup

from logic_reward import LogWarning, fit, load

KEYS = {"episode": "episode", "time": "step", "action": "action"}
SITES = ["Harbour", "Northgate", "Southbank"]
NURSES = [f"Nurse {letter * 3}" for letter in "abcdef"]

pytestmark = pytest.mark.filterwarnings("ignore:The rules quote")


def make_table(row_count=600, **columns):
    index, rng = np.arange(row_count), np.random.default_rng(0)
    table = pd.DataFrame({"episode": index // 6, "step": index % 6})
    return table.assign(**{name: rng.choice(values, row_count) for name, values in columns.items()})


def fit_table(table, condition, actions=("none", "go"), **options):
    """Add an action column that follows `condition` with 3% noise, and return the fitted model."""
    is_flipped = np.random.default_rng(1).random(len(table)) < 0.03
    table["action"] = pd.Series(actions).take((condition ^ is_flipped).astype(int)).to_numpy()
    return fit(table, **KEYS, **{"history": False, "max_rules": 4, **options})


def read_outputs(model, directory, table=None):
    model.save(directory, overwrite=True)
    model.report(directory / "report.html", table, overwrite=True)
    for suffix in ("txt", "lp", "json", "svg"):
        model.export(directory / f"tree.{suffix}", overwrite=True)
    return {path.name: path.read_text("utf-8", "ignore") for path in directory.iterdir()}


@pytest.fixture(scope="module")
def site_fit():
    table = make_table(x=range(100), nurse=NURSES, alarm=[0, 1])
    table["site"] = np.array(SITES)[table.episode % 3]
    model = fit_table(
        table,
        (table.site == "Harbour") & (table.alarm == 1),
        predicates={"senior": f"nurse = {NURSES[0]} and x > 50"},
    )
    assert list(map(str, model.rules.rules)) == ["go, alarm, site = Harbour"]
    return model, table


def test_outputs_hold_only_categories_that_rules_read(site_fit, tmp_path):
    model, table = site_fit
    text = "".join(read_outputs(model, tmp_path, table).values()) + str(model.sizes())
    assert [name for name in (*SITES, *NURSES) if name in text] == ["Harbour"]


@pytest.mark.parametrize(
    "edit", [lambda model: model.with_size(0), lambda model: model.with_rules("go, alarm weight 1")]
)
def test_removing_rule_removes_its_category(site_fit, tmp_path, edit):
    assert "Harbour" not in "".join(read_outputs(edit(site_fit[0]), tmp_path).values())


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("site = Northgate", [False, True, False]),
        ("site != southbank", [True, True, False]),
        ('not "site = Northgate"', [True, False, True]),
        ("site = HARBOUR", [True, False, False]),
    ],
)
def test_edited_rule_can_read_unstored_category(site_fit, tmp_path, condition, expected):
    model, table = site_fit
    model.with_rules(f"go, {condition} weight 50").save(tmp_path)
    edited = load(tmp_path)
    with warnings.catch_warnings(action="error"):
        assert (edited.predict(table.iloc[[0, 6, 12]]) == "go").tolist() == expected
    assert "site is constant within episodes" in str(edited.rules)


def test_codes_with_equal_numeric_value_stay_distinct():
    table = make_table(code=["250.1", "250.10", "401.9"])
    model = fit_table(table, table.code == "250.1", categorical=["code"])
    assert ((model.predict(table) == "go") == (table.code == "250.1")).all()


def test_constant_column_is_noted_beside_its_rule(site_fit, tmp_path):
    model, _ = site_fit
    outputs, caveat = read_outputs(model, tmp_path), "site is constant within episodes"
    assert Markup(outputs["report.html"]).striptags().count(caveat) == 1
    for text in (outputs["tree.txt"], outputs["tree.lp"], outputs["tree.svg"], str(model.sizes())):
        assert caveat in text
        assert "alarm is constant" not in text
    assert model.with_rules(str(model.rules)).rules == load(tmp_path).rules == model.rules


@pytest.mark.parametrize("value", [2, -1, 0.5])
def test_non_binary_value_in_binary_column_is_refused(site_fit, value):
    model, table = site_fit
    rows = table.head(3).assign(alarm=[0, value, np.nan])
    with pytest.raises(ValueError, match=f"'alarm' is {value} in row 1"):
        model.predict(rows)
    predicted = model.with_rules("go, alarm > 0 weight 50").predict(rows)
    assert predicted.tolist() == ["none", "go" if value > 0 else "none", "none"]


@pytest.mark.parametrize(
    "actions",
    [(10, 2), (False, True), (0.0, 2.5), ("0", "1"), (pd.Interval(0, 1), pd.Interval(1, 5))],
)
def test_predict_returns_values_of_action_column(actions, tmp_path):
    table = make_table(120, x=[0, 1])
    fit_table(table, table.x == 1, actions, keep=["x"]).save(tmp_path)
    expected = pd.Series([actions[value] for value in table.x])
    pd.testing.assert_series_equal(load(tmp_path).predict(table), expected)


def test_predict_returns_numbers_for_numeric_actions_in_csv(tmp_path):
    table, path = make_table(120, x=[0, 1]), tmp_path / "log.csv"
    table.assign(action=5 * table.x).to_csv(path, index=False)
    assert fit(path, **KEYS, keep=["x"]).predict(path).tolist() == (5 * table.x).tolist()


@pytest.mark.parametrize("name", ["x rising", "x measured", "x > 50", "first decision"])
def test_column_named_like_derived_predicate_stays_distinct(name):
    table = make_table(x=range(100), **{name: [0, 1]})
    condition = (table[name] == 1) & (table.x > 50)
    model = fit_table(table, condition, history=True)
    assert ((model.predict(table) == "go") == condition).mean() > 0.98
    assert model.with_rules(str(model.rules)).rules == model.rules


def test_least_frequent_of_many_categories_enters_rule():
    table = make_table(3000, kind=[f"kind {index}" for index in range(70)])
    rarest = table.kind.value_counts().index[-1]
    assert str(fit_table(table, table.kind == rarest).rules.rules[0]) == f"go, kind = {rarest}"


def test_keep_of_goal_column_is_refused():
    table = make_table(60, x=range(9)).assign(cured=lambda rows: rows.episode % 2)
    with pytest.raises(ValueError, match="keep lists 'cured'"):
        fit_table(table, table.x > 4, goal="cured", keep=["cured"])


def test_predicate_on_excluded_column_is_reported():
    table = make_table(60, x=range(9), order_id=range(50))
    with pytest.warns(LogWarning) as caught:
        fit_table(table, table.x > 4, predicates={"late": "order_id > 20"})
    assert "cannot use the predicate 'late'" in str(caught[-1].message)


def test_rule_is_compared_given_other_rules(tmp_path):
    """`go` is rarer where `b` holds, but commoner among rows with the same `a`."""
    cells = {(0, 0): (200, 10), (0, 1): (400, 80), (1, 0): (400, 320), (1, 1): (100, 95)}
    rows = [
        {"a": a, "b": b, "action": "go" if index < taken else "none"}
        for (a, b), (count, taken) in cells.items()
        for index in range(count)
    ]
    table = pd.DataFrame(rows).sample(frac=1, random_state=0).reset_index(drop=True)
    table = table.join(make_table(len(table)))
    model = fit(table, **KEYS, history=False, pins=["go, a", "go, b"], max_rules=2)
    (support,) = (node.support for node in model.rules if str(node.rule) == "go, b")
    assert (support.followed / support.decisions, support.elsewhere) == (0.35, 0.55)
    assert support.matched.control_rate == pytest.approx((400 * 0.05 + 100 * 0.8) / 500)
    assert "against 20% in matched decisions" in str(model.rules)
    page = Markup(read_outputs(model, tmp_path)["report.html"]).striptags()
    assert "go is likelier when b" in page
    assert "Taken in 35% of 500 decisions, against 20% in matched decisions." in page
    edited = model.with_rules("go, b weight 1")
    page = Markup(read_outputs(edited, tmp_path)["report.html"]).striptags()
    assert "go scores higher when b" in page
    assert "against 55% otherwise (not adjusted for the other rules)" in page


def test_ban_of_action_column_covers_previous_action():
    table = make_table(x=[0, 1])
    condition = table.episode % 2 == 0
    assert "action" in str(fit_table(table, condition, history=True).rules)
    assert "action" not in str(fit_table(table, condition, history=True, bans="action").rules)

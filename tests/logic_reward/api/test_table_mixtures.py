"""Fit and use a mixture of strategies on a table with two kinds of decision-maker."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import logic_reward
from logic_reward.cli.fit import fit_model
from logic_reward.cli.logs import LogOptions
from logic_reward.data.example import example_log
from logic_reward.data.splits import split_by_group

KEYS = {"episode": "stay", "time": "hour", "action": "given"}
OPTIONS = {**KEYS, "history": False, "max_rules": 3, "max_literals": 2}
STEP_COUNT = 10


def make_table(episode_count, seed=0):
    """Return a table and each episode's kind. A third treat by ward, and the rest by fever."""
    rng, row_count = np.random.default_rng(seed), episode_count * STEP_COUNT
    kinds = (np.arange(episode_count) % 3 == 0).astype(int)
    table = pd.DataFrame(
        {
            "stay": np.repeat(np.arange(episode_count), STEP_COUNT),
            "hour": np.tile(np.arange(STEP_COUNT), episode_count),
            "temperature": rng.uniform(36, 40, row_count).round(1),
            "ward": rng.choice(["north", "cardiology", "oncology"], row_count, p=[0.5, 0.25, 0.25]),
        }
    )
    is_treated = np.where(kinds[table["stay"]], table["ward"] == "north", table["temperature"] > 38)
    is_treated ^= rng.random(row_count) < 0.03
    return table.assign(given=np.where(is_treated, "treat", "none")), kinds


def get_rule_texts(model):
    return [[str(rule) for rule in tree.rules] for _, tree in model.strategies]


@pytest.fixture(scope="module")
def table():
    return make_table(90)[0]


@pytest.fixture(scope="module")
def model(table):
    return logic_reward.fit(table, strategies=2, **OPTIONS)


@pytest.fixture(scope="module")
def is_held_out(table):
    return split_by_group(table["stay"].to_numpy(), seed=0).is_held_out


def test_fit_recovers_planted_strategies(model):
    assert get_rule_texts(model) == [["treat, temperature > 38"], ["treat, ward = north"]]
    assert [prior for prior, _ in model.strategies] == pytest.approx([2 / 3, 1 / 3], abs=0.08)
    assert "# strategy 1: " in str(model)
    assert "Fit on held-out episodes (18 episodes)" in str(model)


def test_strategy_of_is_indexed_by_episode_id(model):
    table, kinds = make_table(30, seed=1)
    table["stay"] = [f"s{index}" for index in table["stay"]]
    shuffled = table.sample(frac=1, random_state=0)
    expected = {f"s{index}": kind for index, kind in enumerate(kinds)}
    assert model.strategy_of(shuffled).to_dict() == expected
    assert model.strategy_probabilities(shuffled).loc["s3", 1] > 0.95
    explanation = model.explain(shuffled, "s3")
    assert (explanation.strategy, explanation.tree) == (1, model.tree(1))


def test_predict_proba_weights_strategies_by_earlier_rows(model):
    # Each strategy treats with probability 0.9 where its rule fires, and 0.1 elsewhere.
    def set_weights(tree):
        nodes = (replace(tree.nodes[0], weight=math.log(81)),)
        intercepts = ("none", math.log(9)), ("treat", 0.0)
        return replace(tree, nodes=nodes, intercepts=intercepts, noise=0.0)

    strategies = (0.75, set_weights(model.tree(0))), (0.25, set_weights(model.tree(1)))
    rows = pd.DataFrame(
        {
            "stay": [1, 1, 1, 2],
            "hour": [0, 1, 2, 0],
            "temperature": 37.0,
            "ward": "north",
            "given": ["treat", "treat", None, "none"],
        }
    )
    probabilities = replace(model, strategies=strategies).predict_proba(rows[::-1])
    # The odds of strategy 1 are 1:3, 9:3 and 81:3, and start again in the next episode.
    expected = [0.3, 0.7, (81 * 0.9 + 3 * 0.1) / 84, 0.3]
    assert probabilities["treat"].sort_index().tolist() == pytest.approx(expected)


def test_predict_proba_requires_action_column(model, table):
    with pytest.raises(ValueError, match="given"):
        model.predict_proba(table.drop(columns="given"))


def test_assessment_scores_predictions_on_held_out_episodes(model, table, is_held_out):
    rows = table[is_held_out]
    probabilities = model.predict_proba(rows)
    taken = np.where(rows["given"] == "treat", probabilities["treat"], probabilities["none"])
    expected = pytest.approx(-np.log(taken).mean())
    assert model.assessment.overall["rules"].log_loss == expected
    assert model.assess(rows).overall["rules"].log_loss == expected
    assert model.sizes(1)[1].held_out_loss == expected
    smaller = model.with_size(0, strategy=1).assess(rows).overall["rules"].log_loss
    assert model.sizes(1)[0].held_out_loss == pytest.approx(smaller)


def test_held_out_actions_do_not_change_rules(model, table, is_held_out):
    inverted = table["given"].map({"treat": "none", "none": "treat"})
    changed = table.assign(given=inverted.where(is_held_out, table["given"]))
    refitted = logic_reward.fit(changed, strategies=2, **OPTIONS)
    assert refitted.strategies == model.strategies
    assert refitted.assessment.overall["rules"].log_loss > 1


def test_default_is_one_strategy(table):
    assert len(logic_reward.fit(table, **OPTIONS).strategies) == 1


def test_validation_selects_one_strategy_for_one_kind(table):
    model = logic_reward.fit(table[table["stay"] % 3 != 0], strategies=None, **OPTIONS)
    assert get_rule_texts(model) == [["treat, temperature > 38"]]
    assert model.assessment.episodes == 60


def test_action_history_does_not_replace_strategies():
    # One tree could tell the last two kinds apart by the treatments given so far.
    table = example_log(300)
    kinds = table["stay"] % 3
    second = np.select(
        [table["mean_pressure"] < 70, table["temperature"] > 37.6],
        ["fluids", "antipyretic"],
        "none",
    )
    third = np.where(table["lactate"] > 1.5, "vasopressor", "none")
    table["treatment"] = np.select([kinds == 1, kinds == 2], [second, third], table["treatment"])
    table.loc[np.random.default_rng(0).random(len(table)) < 0.03, "treatment"] = "none"
    model = logic_reward.fit(
        table, episode="stay", time="hour", action="treatment", strategies=None, max_rules=4
    )
    assert [prior for prior, _ in model.strategies] == pytest.approx([1 / 3] * 3, abs=0.08)


def test_command_line_selects_two_strategies(table, tmp_path, capsys):
    table.to_csv(path := tmp_path / "log.csv", index=False)
    options = LogOptions(**KEYS, history=False)
    fit_model(str(path), out=tmp_path / "run", strategies="auto", as_json=True, log=options)
    assert len(json.loads(capsys.readouterr().out)["strategies"]) == 2


def test_save_load_keeps_predictions_and_only_used_categories(model, table, tmp_path):
    model.save(tmp_path)
    loaded, text = logic_reward.load(tmp_path), (tmp_path / "model.json").read_text()
    assert str(loaded) == str(model)
    assert loaded.predict_proba(table).equals(model.predict_proba(table))
    assert "cardiology" not in text
    assert "oncology" not in text


def test_edit_changes_one_strategy_and_drops_its_category(model, table, tmp_path):
    text = str(model.tree(1)).replace("ward = north", "ward = oncology")
    edited = model.with_rules(text, strategy=1)
    assert get_rule_texts(edited) == [["treat, temperature > 38"], ["treat, ward = oncology"]]
    edited.save(tmp_path)
    assert "north" not in (tmp_path / "model.json").read_text()
    assert logic_reward.load(tmp_path).assess(table).overall["rules"].log_loss > 0.4


def test_report_shows_each_strategy(model, table, tmp_path):
    model.report(path := tmp_path / "report.html", table, episodes=[3])
    page = path.read_text(encoding="utf-8")
    assert "2 rules in 2 strategies" in " ".join(page.split())
    assert "most likely follows strategy 1" in page
    assert "five folds" not in page


def test_goal_is_measured_on_episodes_of_each_strategy(table):
    with_outcome = table.assign(recovered=table["stay"] % 3 == 0)
    model = logic_reward.fit(with_outcome, strategies=2, goal="recovered", **OPTIONS)
    rates = [tree.nodes[0].support.goal.follows for _, tree in model.strategies]
    assert rates == pytest.approx([0, 1], abs=0.1)


def test_few_episodes_are_not_labelled_held_out():
    model = logic_reward.fit(make_table(6)[0], strategies=2, **OPTIONS)
    assert model.assessment.source == "the rows that the rules were fitted on"
    assert {row.held_out_loss for table in model.size_tables for row in table} == {None}


def test_strategy_may_have_one_episode_with_one_action():
    table = make_table(18)[0].query("stay % 3 != 0")
    stay = table["stay"][~split_by_group(table["stay"].to_numpy()).is_held_out].iloc[0]
    table = table.assign(given=table["given"].where(table["stay"] != stay, "refer"))
    model = logic_reward.fit(table, strategies=2, **OPTIONS)
    assert model.strategy_of(table).loc[lambda strategy: strategy == 1].index.tolist() == [stay]


@pytest.mark.parametrize(
    ("strategies", "message"),
    [(0, "strategies must be"), ("2", "strategies must be"), (4, "are 3")],
)
def test_invalid_strategy_count_is_rejected(strategies, message):
    with pytest.raises(ValueError, match=message):
        logic_reward.fit(make_table(3)[0], strategies=strategies, **OPTIONS)

import re
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
from markupsafe import Markup

import logic_envs
from logic_reward.api.model import Model
from logic_reward.cli import main
from logic_reward.data.signature import compute_signature
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.explain import episode
from logic_reward.explain.report import charts, summary
from logic_reward.rules.assessment import Accuracy, Assessment, Bin
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.predicates.definitions import add_definitions, list_definitions
from logic_reward.rules.predicates.expressions import Expression, build_expression
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.sizes import Evidence, SizeRow, SizeTable
from logic_reward.rules.text.formatting import format_percent
from logic_reward.rules.tree import Node, Tree
from tests.logic_reward.examples import BUILD, GN1, UNSTACK, Signals, make_rule, run_episodes
from tests.logic_reward.explain.report.models import make_blocks_model, make_ward_model

IDLE = replace(GN1, nodes=(), intercepts=(("wait", 9.0), ("move", 0.0)))
ASSESSMENT = Assessment(
    "held-out data",
    decisions=1000,
    episodes=19,
    overall={
        "rules": Accuracy(0.4, 0.86),
        "base rates": Accuracy(0.7, 0.8),
        "previous action": Accuracy(0.3, 0.9),
    },
    changes=1,
    on_changes={
        "rules": Accuracy(1.0, 0.2),
        "base rates": Accuracy(1.01, 0.5),
        "previous action": Accuracy(0.99, 0.0),
    },
    calibration=(Bin(0, 0.25, 50), Bin(0.5, 1, 49), Bin(1, 0.9, 900)),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def read(path):
    """Return a function that writes a report and returns the text of each section."""

    def read_sections(model, data=None, **options):
        model.report(path, data, overwrite=True, **options)
        html = re.sub(r"(?=<(t[hd]|d[td]|p|div)\b)", " ", path.read_text(encoding="utf-8"))
        parts = re.findall(r'<(header|section)(?: id="(\w+)")?>(.*?)</\1>', html, re.DOTALL)
        return {name or tag: Markup(text).striptags() for tag, name, text in parts}

    return read_sections


def test_report_shows_rule_statistics(read):
    page = read(make_ward_model()[0])
    assert "what was done, not what should be" in page["header"]
    assert "Taken in 75% of 1,200 decisions, against <0.1% otherwise" in page["tree"]
    assert "afterwards fever in 40% of those with the action, and 30% of those" in page["tree"]
    assert "Continue treat 3 treat is likelier when previous given is treat and" in page["tree"]
    assert "When no rule fires, the likeliest action is none." in page["tree"]
    assert "75% 61% to 86% – 900 of 1,200 31" in page["table"]


@pytest.mark.parametrize("episodes", [None, 0, []])
def test_report_shows_only_aggregates_by_default(read, path, tmp_path, episodes):
    (model, log), file = make_ward_model(), tmp_path / "patient-file.csv"
    log.to_csv(file, index=False)
    page = read(model, file, episodes=episodes)
    # The actions taken were given 3/4, 9/10, 1/2, 3/4 and 3/4, and the third was a tie.
    assert f"Rules 90% {-np.log([0.75, 0.9, 0.5, 0.75, 0.75]).mean():.3f}" in page["fit"]
    assert "no row or id" in page["header"]
    private = r"patient-(0|file)|37\.2531|38\.0001|39\.1742|9182|floor"
    assert not re.search(private, path.read_text("utf-8"))


def test_report_shows_only_selected_episodes_and_used_columns(read, path):
    page = read(*make_ward_model(), episodes=["patient-042"])
    assert page["header"].startswith("This page holds row-level data: the ids and values of 1 ")
    assert "no row or id" not in page["header"]
    assert "39.1742" in page["episodes"]
    assert not re.search(r"patient-007|37\.2531|9183", path.read_text("utf-8"))


def test_report_computes_missing_assessment_from_demonstrations(read):
    page = read(make_blocks_model())
    assert "holds no measure of fit" in page["fit"]
    assert "no trees of other sizes" in page["sizes"]
    assert "Instance 3: solved" in page["episodes"]
    demos = logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0", size=4), 5, expert="gn1")
    page = read(make_blocks_model(), demos, episodes=[4])
    assert f"All {sum(map(len, demos))} decisions" in page["fit"]
    assert "On the demonstrations given" in page["calibration"]
    assert f"Episode 4 {len(demos[4])} decision" in page["episodes"]


def test_report_traces_episodes_per_strategy(read):
    model = make_blocks_model(((0.7, GN1), (0.3, IDLE)))
    page = read(model, episodes=2)
    assert "Strategy 1: 30% of episodes There is no rule" in page["tree"]
    assert "Instance 2: not solved 32 decisions. Played by strategy 1" in page["episodes"]
    env = gym.make("LogicBlocksWorld-v0", size=3)
    page = read(model, logic_envs.demonstrate(env, 2, expert=lambda _: 0))
    assert "most likely follows strategy 1" in page["episodes"]
    assert "Rules 100% 0.00" in page["fit"]


def test_report_drops_stale_statistics_after_edit(read):
    evidence = Evidence(0.91, 0.62, 0.73)
    rows = (SizeRow(IDLE, 2.0, ()), SizeRow(GN1, 0.5, (evidence, evidence)))
    model = make_blocks_model(size_tables=(SizeTable(rows, 2),), assessment=ASSESSMENT)
    page = read(model, episodes=0)
    assert "0 2.000 2 (shown) 0.500" in page["sizes"]
    assert "1,000 decisions" in page["summary"]
    page = read(model.with_rules(f"{BUILD} weight 2\nmove(X,Y), table(Y) weight -1"), episodes=0)
    assert "were edited" in page["summary"]
    assert "1,000" not in page["summary"] + page["fit"]
    assert "(shown)" not in page["sizes"]
    assert "2 91% 62% 73% 2 move(X,Y) is less likely when table(Y) -1 – – –" in page["table"]


def test_report_shows_reward_rules_and_definitions(read):
    model = make_blocks_model()
    vocabulary = add_definitions(
        model.vocabulary, [build_expression("closure", Expression("on", 2))]
    )
    tree = replace(GN1, nodes=(Node(make_rule("move(X,Y)", "p1(X,Y)"), 1.0),))
    tree = replace(tree, definitions=list_definitions(["p1"], vocabulary))
    graded = Rule(UNSTACK.action, [Literal(Atom("height", (0,), numeric=True))])
    wants = Tree((Node(UNSTACK, -1.5), Node(graded, 0.125)), (("wait", 0.0), ("move", 0.25)))
    model = replace(model, vocabulary=vocabulary, strategies=((1.0, tree),), reward_rules=wants)
    page = read(model, episodes=0)
    assert f"p1(X,Y) {tree.definitions[0].split(' := ')[1]}" in page["tree"]
    assert f"on(X,Y) {vocabulary.predicates['on'].doc}" in page["tree"]
    assert "always +0.25 move(X,Y) when table(Y) and not placed(X) -1.5" in page["reward"]
    assert "move(X,Y), per unit of height(X) +0.125" in page["reward"]


def test_report_supports_custom_env(read, monkeypatch):
    env = Signals(gym.spaces.Box(0, 1, (2,)), answer=lambda seen: int(seen[1] > 0.5))
    demos = run_episodes(env, env.answer, 4)
    vocabulary = prepare_inputs(env, demos, None, feature_names=["x", "y"]).vocabulary.only([])
    high = ColumnTest(Column("y", index=1), "above", 0.5).predicate()
    vocabulary.predicates.pop(high.name, None)
    vocabulary.add_predicate(high)
    first, second = (schema.name for schema in vocabulary.schemas)
    node = Node(Rule(Atom(second), [Literal(Atom(high.name))]), 2.0)
    tree = Tree((node,), ((first, 1.0), (second, 0.0)))
    model = Model(vocabulary, ((1.0, tree),), compute_signature(env, vocabulary))
    assert "give demonstrations" in read(model)["episodes"]
    monkeypatch.setattr("logic_reward.api.report.MAX_STEPS", 7)
    page = read(model, demos)
    assert f"Rules 100% {np.log(1 + np.exp(-1)):.3f}" in page["fit"]
    assert f"y {demos[0].obs[0, 1]:.6g} " in page["episodes"]
    assert page["episodes"].count("20 decisions, of which the first 7 are shown") == 3
    assert "Step 8" not in page["episodes"]


def test_report_explains_only_displayed_steps_of_log(read, monkeypatch):
    explain_step = Mock(wraps=episode._explain_step)
    monkeypatch.setattr(episode, "_explain_step", explain_step)
    monkeypatch.setattr("logic_reward.api.report.MAX_STEPS", 2)
    text = read(*make_ward_model(), episodes=1)["episodes"]
    assert "3 decisions, of which the first 2 are shown" in text
    assert ("hour 4" in text, "hour 8" in text, explain_step.call_count) == (True, False, 2)


def test_report_omits_images_of_large_instance(read, path):
    demos = logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0", size=40), 1, expert="gn1")
    assert "would make this page too large" in read(make_blocks_model(), demos)["episodes"]
    assert path.stat().st_size < 200_000


def test_summary_states_when_baseline_is_better():
    overall, changes, warning = summary.summarize_assessment(ASSESSMENT)
    assert "86% of the time, against 80% for the base rates and 90% for the previous" in overall
    assert overall.endswith("better than the base rates, and worse than the previous action.")
    assert changes.endswith(
        "not clearly better or worse than the base rates and the previous action."
    )
    assert "19 episodes" in warning
    assert "given 0% were taken 25%" in summary.describe_calibration_gap(ASSESSMENT)


def test_chart_points_match_axis_ticks():
    chart = charts.build_calibration_chart(ASSESSMENT)
    x, y = ({text: position for position, text in axis.ticks} for axis in (chart.x, chart.y))
    assert chart.dots[:2] == [(x["0%"], y["25%"], True), (x["50%"], y["100%"], False)]
    assert x["0%"] < x["100%"]
    assert y["0%"] > y["100%"]
    chart = charts.build_size_chart(SizeTable((SizeRow(IDLE, 2.0, ()), SizeRow(GN1, 0.5, ())), 2))
    x, y = ({text: position for position, text in axis.ticks} for axis in (chart.x, chart.y))
    assert chart.dots == [(x["0"], y["2"], False), (x["2"], y["0.5"], True)]


def test_format_percent_never_rounds_to_0_or_100():
    shares = (0, 0.0004, 0.004, 0.5, 0.996, 0.9996, 1)
    assert " ".join(map(format_percent, shares)) == "0% <0.1% 0.4% 50% 99.6% >99.9% 100%"


def test_invalid_report_arguments_write_no_file(path):
    model, log = make_ward_model()
    demos = logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0", size=3), 2)
    for message, write in {
        "give the log too": lambda: model.report(path, episodes=1),
        "give the demonstrations too": lambda: make_blocks_model().report(path, episodes=[0]),
        "no episode '7'": lambda: model.report(path, log, episodes=[7]),
        "no episode 2 ": lambda: make_blocks_model().report(path, demos, episodes=[2]),
        "ids go in a list": lambda: model.report(path, log, episodes=243097),
        "at most 100 episodes": lambda: model.report(path, log, episodes=range(101)),
        "sheet applies to a log": lambda: make_blocks_model().report(path, demos, sheet="a"),
        "must end in .html": lambda: model.report(path.with_suffix(".csv")),
    }.items():
        with pytest.raises(ValueError, match=message):
            write()
    assert not list(path.parent.iterdir())


def test_report_subcommand_selects_episodes(path, tmp_path, capsys):
    model, log = make_ward_model()
    model.save(tmp_path / "run")
    log.to_csv(tmp_path / "log.csv", index=False)
    command = ["report", str(tmp_path / "run"), str(tmp_path / "log.csv"), "--out", str(path)]

    def run_report(*options):
        with pytest.raises(SystemExit) as stop:
            main([*command, *options])
        return stop.value.code, re.findall(r"<h3>stay (.*?)</h3>", path.read_text("utf-8"))

    assert run_report() == (0, [])
    assert "rows and ids" not in capsys.readouterr().err
    assert "already exists" in run_report("--first", "1")[0]
    assert run_report("--first", "1", "--overwrite") == (0, ["patient-007"])
    assert "rows and ids" in capsys.readouterr().err
    ids = ["patient-042", "patient-007"]
    assert run_report("--episodes", *ids, "--overwrite") == (0, ids)
    assert "not both" in run_report("--first", "1", "--episodes", *ids)[0]


def test_report_does_not_import_torch(tmp_path):
    model, log = make_ward_model()
    model.save(tmp_path / "ward")
    make_blocks_model().save(tmp_path / "blocks")
    log.to_csv(tmp_path / "log.csv", index=False)
    script = f"""
import os, sys, gymnasium as gym, logic_envs, logic_reward
os.chdir({str(tmp_path)!r})
logic_reward.load("ward").report("a.html", "log.csv", episodes=1)
model = logic_reward.load("blocks")
model.report("b.html", episodes=1)
model.report("c.html", logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0"), 1, expert="gn1"))
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

"""The commands and snippets of each page run in order, and print the documented output."""

import re
import shutil
from contextlib import chdir
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import logic_reward
from benchmarks.plan_validator import validate_plan
from docs.generate.pages import ROOT
from docs.generate.snippets import read_code_blocks, register_example_env, run_block, run_command
from logic_reward.data.example import example_log
from tests.logic_reward.cli.test_cli import DOMAIN

NUMBER_PATTERN = re.compile(r"[-+]?\d+(?:\.\d+)?")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def log_run(tmp_path_factory):
    """Run the commands of docs/logs.md, and return their working directory and stdout."""
    with chdir(directory := tmp_path_factory.mktemp("logs")):
        for name, seed in (("log.csv", 0), ("other.csv", 1)):
            example_log(stays=50, seed=seed).to_csv(name, index=False)
        # The commands in `text` blocks read public files, which are not in the repository.
        blocks = (block for block in read_code_blocks("docs/logs.md") if block.language == "sh")
        return directory, "".join(run_block(block, {}) for block in blocks)


def run_page(page, languages=("python", "sh"), **namespace):
    """Run the blocks of `page`, and compare their output with a tolerance for numbers."""
    for block in read_code_blocks(page):
        if block.language in languages:
            check_block(block, namespace)
    return namespace


def check_block(block, namespace):
    output = run_block(block, namespace)
    if block.output is not None:
        assert_similar_text(output, block.output)


def assert_similar_text(actual, expected):
    assert extract_words(actual) == extract_words(expected), "run python -m docs.generate outputs"
    assert extract_numbers(actual) == pytest.approx(extract_numbers(expected), rel=0.05, abs=0.1)


def extract_words(text):
    return NUMBER_PATTERN.sub("#", text).split()


def extract_numbers(text):
    return [float(match) for match in NUMBER_PATTERN.findall(text)]


def list_commands(page):
    return [command for block in read_code_blocks(page) for command in block.commands]


def test_tutorial_solves_episode_and_writes_files():
    assert run_page("docs/tutorial.md")["terminated"]
    assert sorted(path.name for path in Path().iterdir()) == ["report.html", "run", "run.gif"]


def test_reward_page_prints_documented_output():
    assert set(run_page("docs/reward.md")["truth"]) <= {-1, 0, 1}


def test_added_env_yields_its_expert_rules():
    with register_example_env():
        run_page("docs/add-an-env.md")
        learned = {str(rule) for rule in logic_reward.load("lamps").rules.rules}
    assert learned == {"plug(X), not plugged(X)", "flip(X), plugged(X), not lit(X)"}


def write_tower_problem(path, start, goal):
    """Write a problem that turns tower `start` into tower `goal`, both listed from the bottom.

    Returns a plan that puts every block on the table and then builds the goal.
    """
    start_facts, goal_facts = (
        " ".join([f"(down {tower[0]})", *(f"(on {b} {a})" for a, b in pairwise(tower))])
        for tower in (start, goal)
    )
    Path(path).write_text(
        f"(define (problem tower) (:domain towers) (:objects {' '.join(sorted(start))})"
        f" (:init {start_facts} (top {start[-1]}) (idle)) (:goal (and {goal_facts})))"
    )
    unstack = [f"(take {a} {b})\n(drop {a})" for a, b in pairwise(start[::-1])]
    return "\n".join([*unstack, *(f"(lift {b})\n(put {b} {a})" for a, b in pairwise(goal))])


def test_pddl_page_solves_problem_fifty_times_as_large():
    Path("examples").symlink_to(ROOT / "examples")
    for block in read_code_blocks("docs/pddl.md"):
        if "delivery" in block.code:
            check_block(block, {})
    plan, directory = Path("runs/large.plan").read_text().splitlines(), Path("examples/delivery")
    validate_plan(directory / "domain.pddl", directory / "large.pddl", plan)
    # The training plans' strategy takes 40,235 steps.
    assert len(plan) < 2000
    assert list_commands("README.md") == list_commands("docs/pddl.md")[:2]
    assert len(run_page("docs/pddl.md#the-gymnasium-env")["demos"]) == 6


def test_blocks_world_plans_give_model_that_solves_larger_problem():
    Path("domain.pddl").write_text(DOMAIN)
    Path("plans").mkdir()
    # No goal starts with block a, so that no plan moves a block that is already in position.
    for goal in ("bacd", "bcda", "bdca", "cabd", "cdab", "cbda", "dcba", "dabc"):
        plan = write_tower_problem(f"plans/{goal}.pddl", "abcd", goal)
        Path(f"plans/{goal}.plan").write_text(plan)
    write_tower_problem("problem.pddl", "abcdef", "fedcba")
    fit_command, solve_command = list_commands("docs/pddl.md#blocksworld-plans")
    run_command(fit_command)
    assert logic_reward.load("run").about["demonstrated_steps"] == 8 * 6
    run_command([*solve_command, ">", "problem.plan"])
    validate_plan("domain.pddl", "problem.pddl", Path("problem.plan").read_text().splitlines())
    namespace = run_page("docs/pddl.md#blocksworld-plans", ["python"])
    validate_plan("domain.pddl", "problem.pddl", namespace["plan"])
    # The optimal reversal moves each of the 6 blocks once, with two PDDL actions per move.
    assert len(namespace["plan"]) == 12
    assert [len(episode) for episode in namespace["episodes"]] == [6] * 8


def test_logs_page_finds_planted_rule(log_run):
    directory, output = log_run
    assert "antipyretic, temperature > 38.5" in output
    assert pd.read_csv(directory / "predictions.csv").shape == (600, 5)


def test_report_commands_mark_only_row_level_pages(log_run):
    shutil.copytree(log_run[0], ".", dirs_exist_ok=True)
    report, has_ids = Path("report.html"), []
    for command in list_commands("docs/report.md"):
        run_command(command)
        title = Path(command[-1]).read_text("utf-8").partition("</title>")[0]
        has_ids.append("row-level" in title.lower())
    assert has_ids == [False, False, True]
    report.unlink()
    frame = pd.read_csv("log.csv", dtype={"stay": str})
    run_page("docs/report.md", ["python"], model=logic_reward.load("run"), frame=frame)
    assert "Calls in the 2024 season" in report.read_text("utf-8")


def test_rules_page_round_trips_rules(blocks_model):
    blocks_model.save("run")
    run_page("docs/rules.md#explaining-an-episode", **run_page("docs/rules.md#reading-a-tree"))
    run_page("docs/rules.md#editing", ["sh"])
    assert logic_reward.load("edited").rules.rules == blocks_model.rules.rules


@pytest.mark.skipif(find_spec("icu_sepsis") is None, reason="icu-sepsis is not installed")
def test_sepsis_page_builds_documented_cohort(public_data):
    Path("mimic-iv-demo").symlink_to(public_data / "mimic-iv-demo")
    namespace = run_page("docs/clinical.md#sepsis-decisions", ["python"])
    assert len(namespace["decisions"]) == namespace["summary"].decisions == 914
    assert namespace["log"]["episode"].nunique() == 2000


def test_diagnoses_page_writes_ranked_codes(public_data):
    for name in ("mimic-iii-demo", "mimic-iv-demo"):
        Path(name).symlink_to(public_data / name)
    run_page("docs/clinical.md#next-visit-diagnoses", ["sh"])
    assert set(pd.read_csv("likeliest.csv")["rank"]) == {1, 2}

"""The examples run, and the README's snippets and outputs are excerpts of them."""

import json
import runpy
from pathlib import Path

import pytest
from PIL import Image

from benchmarks.plan_validator import validate_plan
from docs.generate.pages import ROOT
from docs.generate.snippets import read_code_blocks, run_command
from tests.logic_reward.test_manual import assert_similar_text

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_example(capsys):
    """Return a function that runs an example, and compares it with a section of the README."""

    def run_and_compare(name, section):
        (block,) = read_code_blocks(f"README.md#{section}")
        source_lines = iter((EXAMPLES / name).read_text("utf-8").splitlines())
        # `in` consumes the iterator, so the lines must also be in the same order.
        assert all(line in source_lines for line in block.code.splitlines())
        namespace = runpy.run_path(str(EXAMPLES / name))
        if block.output is not None:
            lines = capsys.readouterr().out.splitlines()[: block.output.count("\n")]
            assert_similar_text("\n".join(lines), block.output)
        return namespace

    return run_and_compare


def test_agent_example_matches_return_of_agent(run_example, small_linear_budget):
    namespace = run_example("agent.py", "explain-an-agent")
    model, env = namespace["model"], namespace["env"]
    assert model.about["returns"]["scaled_score"] >= 0.9
    assert " per " in str(model.rules)
    select_action = runpy.run_path("runs/cartpole/policy.py")["select_action"]
    policy = model.policy(env, "rules")
    for seed in range(10):
        observation, _ = env.reset(seed=seed)
        assert select_action(observation) == policy.predict(observation, deterministic=True)[0]
    command = "logic-reward record runs/cartpole --out cartpole.gif --env CartPole-v1 --env-kwargs"
    run_command([*command.split(), '{"max_episode_steps": 20}'])
    assert Image.open("cartpole.gif").n_frames > 1


def test_log_example_finds_planted_rules(run_example):
    run_example("log.py", "explain-a-log")
    assert "temperature" in Path("runs/treatments/report.html").read_text("utf-8")


def test_planning_example_solves_large_problem():
    plan = runpy.run_path(str(EXAMPLES / "planning.py"))["plan"]
    validate_plan(EXAMPLES / "delivery/domain.pddl", EXAMPLES / "delivery/large.pddl", plan)


def test_reward_example_finds_true_rules(run_example):
    run_example("reward.py", "recover-a-reward")
    assert Image.open("runs/reward.png").format == "PNG"


def test_notebook_runs_and_displays_each_result():
    cells = json.loads((EXAMPLES / "loans.ipynb").read_text("utf-8"))["cells"]
    namespace = {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert not cell["outputs"]
        *statements, expression = cell["source"]
        exec("".join(statements), namespace)
        assert "<table" in eval(expression, namespace)._repr_html_()
    accuracy = (namespace["model"].predict(namespace["loans"]) == namespace["intended"]).mean()
    assert accuracy > 0.99

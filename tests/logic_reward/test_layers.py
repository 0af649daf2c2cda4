"""Imports point one way, and the learner names no task."""

import ast
import graphlib
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = [
    "progress",
    "deadline",
    "parallel",
    "rules",
    "data",
    "applications",
    "objectives",
    "search",
    "selection",
    "planning",
    "metrics",
    "pipelines",
    "storage",
    "nets",
    "explain",
    "reward",
    "training",
    "api",
    "cli",
]
TASKS = ("blocks_world", "sorting", "shortest_path")


@cache
def list_imports(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names += (f"{node.module}.{alias.name}" for alias in node.names)
    return names


def test_layers_import_only_lower_layers():
    files = list(ROOT.glob("logic_reward/*/**/*.py"))
    assert len(files) > 40
    for path in files:
        # data/clinical holds only the documented import paths of the applications.
        layer = (
            "applications" if path.parent.name == "clinical" else path.relative_to(ROOT).parts[1]
        )
        for name in list_imports(path):
            package, imported, *_ = (*name.split("."), "cli")
            if package == "logic_reward":
                assert LAYERS.index(imported) <= LAYERS.index(layer), f"{path} imports {name}"


@pytest.mark.parametrize(
    ("directory", "forbidden"),
    [
        ("logic_envs", {"logic_reward", "torch", "imitation", "stable_baselines3"}),
        ("logic_reward/rules", {"torch", "imitation", "stable_baselines3"}),
    ],
)
def test_lowest_layers_import_no_torch(directory, forbidden):
    used = {
        name.split(".")[0]
        for path in (ROOT / directory).rglob("*.py")
        for name in list_imports(path)
    }
    assert "numpy" in used
    assert not used & forbidden


def test_modules_have_no_import_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for package in ("logic_reward", "logic_envs")
        for path in (ROOT / package).rglob("*.py")
    }
    # `from a import b` depends on the module a.b if there is one, and otherwise on a.
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in list_imports(path)}
        for module, path in paths.items()
    }
    assert "logic_reward.api.reward" in graph["logic_reward.api.model.table"]
    # The CycleError lists the modules of the cycle.
    graphlib.TopologicalSorter(graph).prepare()


def test_only_cli_imports_tasks():
    importing_directories = {
        path.parent.relative_to(ROOT).as_posix()
        for path in ROOT.glob("logic_reward/**/*.py")
        if any(set(name.split(".")) & set(TASKS) for name in list_imports(path))
    }
    assert importing_directories == {"logic_reward/cli"}


def test_rule_policy_does_not_import_torch(blocks_directory):
    script = f"""
import sys, gymnasium as gym, logic_reward
model, env = logic_reward.load({str(blocks_directory)!r}), gym.make("LogicBlocksWorld-v0")
model.policy(env, kind="rules").predict(env.reset(seed=0)[0])
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_log_fit_does_not_import_torch():
    script = """
import sys, logic_reward
from logic_reward.data.example import example_log
logic_reward.fit(example_log(20), episode="stay", time="hour", action="treatment")
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

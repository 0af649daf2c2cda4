"""Standard output holds a subcommand's result, and nothing that other code prints."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.logic_reward.storage.readings import INPUTS, LATEST

# A Gymnasium plugin such as MiniGrid prints like this when the subcommand imports its libraries.
NOISY_SITECUSTOMIZE = """
import atexit, ctypes, os, sys

class NoisyFinder:
    def find_spec(self, name, path, target=None):
        if name == "logic_reward.storage.archive":
            print("noise from print")
            print("noise from __stdout__", file=sys.__stdout__)
            ctypes.CDLL(None).puts(b"noise from C")
            os.system("echo noise from a child")
            atexit.register(print, "noise at exit")

sys.meta_path.insert(0, NoisyFinder())
"""


@pytest.mark.parametrize(
    "arguments",
    [
        ["evaluate", LATEST / "model", "--kind", "rules", "--episodes", "1", "--json"],
        ["show", LATEST / "log-model"],
        ["predict", LATEST / "log-model", "log.csv"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_third_party_output_goes_to_stderr(run, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(INPUTS["ward"]).to_csv("log.csv", index=False)
    (tmp_path / "sitecustomize.py").write_text(NOISY_SITECUSTOMIZE)
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    process = subprocess.run(
        [sys.executable, "-m", "logic_reward.cli", *arguments],
        env={**os.environ, "PYTHONPATH": search_path},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert process.stdout == run(*arguments) != ""
    assert process.stderr.count("noise") == 5


def test_env_output_goes_to_stderr(run, monkeypatch):
    from logic_envs.core.simulator import Simulator

    arguments = ["explain", LATEST / "model", "--size", "3"]
    expected, step = run(*arguments), Simulator.step
    monkeypatch.setattr(Simulator, "step", lambda *values: print("noise") or step(*values))
    assert run(*arguments) == expected

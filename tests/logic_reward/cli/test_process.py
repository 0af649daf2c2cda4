"""Behaviour that needs a separate process: imports, pipes and encodings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from logic_reward.cli import app
from tests.logic_reward.storage.readings import LATEST

MODEL = str(LATEST / "model")
COMMAND = [sys.executable, "-m", "logic_reward.cli"]
REPORT_IMPORTS = """
import contextlib, io, json, sys
from logic_reward.cli import main
statuses = []
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            main(arguments)
        except SystemExit as stop:
            statuses.append(bool(stop.code))
print(json.dumps([statuses, list(sys.modules)]))
"""


def run_and_list_imports(commands):
    command = [sys.executable, "-c", REPORT_IMPORTS, json.dumps(commands)]
    failed, modules = json.loads(subprocess.check_output(command))
    return failed, set(modules)


def test_help_and_unknown_arguments_load_no_array_library():
    help_commands = [["--help"], *([name, "--help"] for name in app if not name.startswith("-"))]
    invalid_commands = [
        ["nope"],
        ["fit"],
        ["show", MODEL, "--nope"],
        ["record", MODEL, "--size", "x"],
    ]
    failed, modules = run_and_list_imports(help_commands + invalid_commands)
    assert len(help_commands) > 15
    assert failed == [False] * len(help_commands) + [True] * len(invalid_commands)
    assert not modules & {"numpy", "gymnasium", "torch"}


def test_show_solve_and_invalid_values_load_no_large_library(tmp_path):
    commands = [["show", str(LATEST / name)] for name in ("mixture", "invented", "log-model")]
    planning = LATEST.with_name("release_0_4_0") / "planning"
    commands.append(["solve", str(planning), str(LATEST.with_name("problem.pddl"))])
    new = ["--out", str(tmp_path / "new")]
    invalid_commands = [
        ["fit", "LogicSorting-v0", "--out", MODEL],
        ["fit", "LogicSorting-v0", *new, "--noise", "2"],
        ["fit", "LogicSorting-v0", *new, "--predicates", "nope"],
        ["fit", "log.csv", *new],
        ["fit", "absent.csv", *new, "--episode", "a", "--time", "b", "--action", "c"],
        ["evaluate", MODEL, "--size", "1"],
        ["reward", MODEL, "--gamma", "1"],
        ["reward", MODEL, "--gamma", "0.9", "--out", str(LATEST / "reward-log")],
        ["reward", __file__, "--gamma", "0.9"],
        ["edit", MODEL, *new],
    ]
    failed, modules = run_and_list_imports(commands + invalid_commands)
    assert failed == [False] * len(commands) + [True] * len(invalid_commands)
    assert not modules & {"torch", "pandas", "scipy", "sklearn", "matplotlib"}


def test_invalid_values_fail_before_importing_torch(tmp_path):
    invalid_commands = [
        ["fit", "LogicSorting-v0", "--out", str(tmp_path), "--strategies", "99"],
        ["evaluate", MODEL, "--episodes", "0"],
        ["evaluate", MODEL, "--expert", "nope"],
        ["evaluate", MODEL, "--seed", "-1"],
        ["record", MODEL, "--out", str(tmp_path / "run.gif"), "--seed", "-1"],
    ]
    failed, modules = run_and_list_imports(invalid_commands)
    assert failed == [True] * len(invalid_commands)
    assert "torch" not in modules


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_stdout_is_utf_8_under_legacy_encoding(encoding):
    environment = {**os.environ, "PYTHONIOENCODING": encoding}
    output = subprocess.check_output([*COMMAND, "show", MODEL], env=environment)
    assert "└─ placed(X) ← move(X,Y)" in output.decode()


@pytest.mark.parametrize("options", [[], ["--json", "--sizes"]], ids=["buffered", "long"])
def test_closed_pipe_exits_silently(options):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [*COMMAND, "show", str(LATEST / "mixture"), *options]
    process = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, check=False)
    os.close(write_end)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs the full device of Linux")
def test_output_to_full_disk_reports_error():
    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, "show", MODEL]
        process = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert process.returncode == 1
    assert process.stderr == "error: Cannot write the output: No space left on device.\n"

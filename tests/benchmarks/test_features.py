"""The catalogue of timed features covers the command line."""

from benchmarks.__main__ import BENCHMARKS
from benchmarks.features.catalogue import FEATURES
from benchmarks.records import ResultStore
from benchmarks.runner import run_from_command_line
from docs.generate.commands import iter_subcommands
from logic_reward.cli import app


def test_catalogue_covers_every_subcommand_except_play():
    commands = [f"{feature.command} " for feature in FEATURES.values()]
    subcommands = [f"{name} " for name, _ in iter_subcommands(app)]
    assert [
        subcommand
        for subcommand in subcommands
        if not any(command.startswith(subcommand) for command in commands)
    ] == ["play "]


def test_feature_is_timed_on_generated_input_and_model(tmp_path, capsys):
    options = ["--quick", "--only", "feature=solve", "--out", str(tmp_path)]
    run_from_command_line(BENCHMARKS, ["features", *options])
    results = ResultStore(tmp_path / "features-quick.json").to_frame().set_index("way")
    assert 0 < results.loc["python", "cpu"] < results.loc["command", "cpu"] < 5
    assert capsys.readouterr().out.count("| Solve Gripper | 500 balls |") == 2

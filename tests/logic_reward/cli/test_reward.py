import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import logic_envs
from benchmarks.known_rewards import simulate_machine_log
from logic_reward import Model, PQRRewardNet, fit, load
from logic_reward.cli import main
from logic_reward.data.tables.layout import LogWarning
from logic_reward.rules.tree import Tree


def run_cli(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        main([str(item) for item in arguments])
    assert not exit_info.value.code
    return capsys.readouterr().out


def test_log_gives_rules_with_intervals(tmp_path, capsys):
    simulate_machine_log(seed=0, levels=21, episodes=30).to_csv(tmp_path / "log.csv", index=False)
    columns = "--episode", "machine", "--time", "month", "--action", "decision"
    options = "--anchor", "fix", "--gamma", 0.9, "--json", "--out", tmp_path / "run"
    printed = json.loads(run_cli(capsys, "reward", tmp_path / "log.csv", *columns, *options))
    weights = {item["term"]: item["weight"] for item in printed["reward_rules"]}
    assert weights == pytest.approx({"fix": 0, "run": 4, "run, per wear": -0.5}, rel=0.15)
    assert PQRRewardNet.load(tmp_path / "run").rules.weights == weights


def test_show_separates_reward_and_strategy_rules(tmp_path, capsys):
    vocabulary = logic_envs.vocabulary(gym.make("LogicSorting-v0"))
    strategies = ((1.0, Tree((), (("wait", 0.0), ("swap", 1.0)))),)
    Model(vocabulary, strategies, "a Sorting env", about={"env": "LogicSorting-v0"}).save(tmp_path)
    before = run_cli(capsys, "show", tmp_path)
    run_cli(
        capsys,
        "reward",
        tmp_path,
        "--gamma",
        0.9,
        "--anchor",
        "wait",
        "--size",
        3,
        "--out",
        tmp_path,
    )
    strategy, reward_text = run_cli(capsys, "show", tmp_path).split(
        "Reward rules: what the expert wants"
    )
    assert strategy == f"Strategy rules: what the expert does\n{before}\n"
    assert "same_rank(X,Y)" in reward_text
    assert load(tmp_path).reward_rules == PQRRewardNet.load(tmp_path).rules.tree


def test_occupied_output_directory_is_refused_first(tmp_path):
    (tmp_path / "recovered-reward.json").touch()
    with pytest.raises(SystemExit, match="already holds a recovered-reward"):
        main(["reward", "missing.csv", "--gamma", "0.9", "--out", str(tmp_path)])


def test_show_and_report_omit_rejected_rules(tmp_path, capsys):
    rng, index = np.random.default_rng(0), np.arange(1200)
    table = pd.DataFrame({"stay": index // 20, "hour": index % 20})
    table["fever"], table["pain"] = rng.integers(2, size=(2, len(index)))
    table["unit_id"] = rng.choice(["icu", "ward"], len(index))
    log_odds = 3 * table["fever"] - 3 * (table["unit_id"] == "icu")
    table["act"] = np.where(rng.random(len(index)) < expit(log_odds), "treat", "wait")
    table.to_csv(log := tmp_path / "log.csv", index=False)
    with pytest.warns(LogWarning, match="unit_id"):
        model = fit(table, episode="stay", time="hour", action="act", history=False)
    model.save(directory := tmp_path / "model")
    command = "reward", directory, "--demos", log, "--gamma", 0.5, "--keep", "unit_id"
    command += "--anchor", "wait", "--trust-anchor", "--out", directory, "--overwrite"

    printed = run_cli(capsys, *command)
    assert "unit_id" in printed
    assert "every episode is truncated" in printed
    assert run_cli(capsys, "show", directory).endswith(printed)
    load(directory).report(tmp_path / "report.html")

    assert json.loads(run_cli(capsys, *command, "--max-rules", 1, "--json"))["reward_rules"] == []
    shown = run_cli(capsys, "show", directory)
    assert "the data rejected" in shown
    assert "Reward rules" not in shown
    assert "reward_rules" not in json.loads(run_cli(capsys, "show", directory, "--json"))
    assert load(directory).reward_rules is None


def test_overwrite_without_out_is_refused():
    with pytest.raises(SystemExit, match="--overwrite requires --out"):
        main(["reward", "missing.csv", "--gamma", "0.9", "--overwrite"])


def test_env_id_gives_a_reward_without_an_anchor(tmp_path, capsys):
    output = run_cli(
        capsys, "reward", "LogicSorting-v0", "--gamma", 0.9, "--json", "--out", tmp_path
    )
    assert {item["weight"] for item in json.loads(output)["reward_rules"]} == {-1}
    assert "100% of the expert's choices are optimal" in str(PQRRewardNet.load(tmp_path))

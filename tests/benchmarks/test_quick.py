"""`--quick` runs every method, and the tables are built from the saved results."""

import shutil

import numpy as np
import pytest

import logic_envs
from benchmarks import table_1, table_2
from benchmarks.__main__ import BENCHMARKS
from benchmarks.experiments import Options
from benchmarks.instances import Instances, make_env
from benchmarks.protocol import Protocol
from benchmarks.records import ResultStore
from benchmarks.reward_recovery import Trial
from benchmarks.runner import run_from_command_line
from benchmarks.snippets import ROOT
from logic_envs.core.soft import soft_expert


@pytest.fixture
def run_quick(tmp_path):
    def run_benchmark(name):
        run_from_command_line(BENCHMARKS, [name, "--quick", "--out", str(tmp_path)])
        return ResultStore(tmp_path / f"{name}-quick.json").to_frame()

    return run_benchmark


def test_table_1_runs_every_method_and_saves_plot(run_quick, tmp_path, capsys):
    results = run_quick("table-1").set_index("method")
    assert list(results.index) == list(table_1.TITLES)
    assert results.loc[["rules", "optimum"], "moves_80"].tolist() == [4, 4]
    assert "| Stock AIRL, raw observations |" in capsys.readouterr().out
    assert (tmp_path / "table-1-quick.png").read_bytes().startswith(b"\x89PNG")


def test_sample_efficiency_finds_small_episode_count(run_quick):
    (result,) = run_quick("demonstrations").to_dict("records")
    assert result["episodes"] <= 5
    assert result["moves"] == 4


def test_table_2_ranks_reward_errors(run_quick):
    errors = run_quick("table-2").set_index("method")["nmse"]
    assert errors["ours"] < 0.05
    assert errors["nlm"] < errors["airl-optimum"] < 1
    assert len(errors) == 5


def test_true_policy_implies_true_reward():
    trial = Trial.from_settings(7, 0.0, None, 200, seed=0)
    implied = table_2.compute_implied_rewards(trial, soft_expert(trial.env).log_policy)
    np.testing.assert_allclose(implied, trial.true_rewards, atol=1e-6)


def test_ablations_report_success_rate_and_moves(run_quick):
    assert run_quick("ablations").set_index("variant").loc["bare", "solved"] < 1


def test_figure_3_prints_rollout_and_saves_plot(run_quick, tmp_path, capsys):
    run_quick("figure-3")
    assert "After move(3,0): clear(under X)" in capsys.readouterr().out
    assert (tmp_path / "figure-3-quick.png").exists()


def test_paper_protocol_splits_1000_episodes():
    protocol = Protocol.from_options(Options(paper=True), "Sorting", seed=0)
    setup = protocol.make_training_setup()
    lengths = [len(episode) for episode in logic_envs.demonstrate(setup.env, 1000, seed=0)]
    assert [len(episode) for episode in setup.demonstrations] == lengths[:700]
    assert setup.validation[0].count_expert_moves().tolist() == lengths[700:850]
    assert protocol.make_small_tests().count_expert_moves().tolist() == lengths[850:]


def test_rollout_stops_at_first_repeated_state():
    calls = []

    def swap_first_pair(states):
        calls.append(len(states))
        return np.ones(len(states), dtype=int)

    assert np.isinf(
        Instances(make_env("Sorting", 30), 3, seed=0).count_moves(swap_first_pair)
    ).all()
    assert calls == [3, 3]


def test_documented_tables_match_saved_results(tmp_path):
    directory = shutil.copytree(ROOT / "benchmarks" / "results", tmp_path / "results")
    page, expected = tmp_path / "page.md", (ROOT / "docs" / "results.md").read_text("utf-8")
    names = ["table-1", "demonstrations", "table-2", "ablations"]
    assert all(f"<!-- {name} -->" in expected for name in names)
    page.write_text(expected, "utf-8")
    run_from_command_line(
        BENCHMARKS, [*names, "--report", "--out", str(directory), "--page", str(page)]
    )
    assert page.read_text("utf-8") == expected

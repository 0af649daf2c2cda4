import json
import os
import sys

import numpy as np
import pytest

from benchmarks import tables
from benchmarks.experiments import Experiment, make_grid
from benchmarks.processes import measure_command
from benchmarks.runner import run_from_command_line


def make_experiment(failing_bases=(), **options):
    def measure_cell(options, seed, base, power):
        if base in failing_bases:
            raise ArithmeticError("no such power")
        return {"value": np.int64(base**power + seed - 100), "gap": np.nan, "process": os.getpid()}

    def print_report(results, plot_path):
        ordered = results.sort_values(["base", "power"])
        tables.print_pivot(
            ordered, "base", "power", lambda runs: tables.format_mean(runs["value"], ".0f")
        )

    return Experiment(
        lambda _: make_grid(base=[2, 3], power=[2, 3]), measure_cell, print_report, **options
    )


@pytest.fixture
def run_benchmarks(tmp_path):
    def run_benchmarks(*arguments, experiment=None):
        run_from_command_line(
            {"powers": experiment or make_experiment()}, ["--out", str(tmp_path), *arguments]
        )
        return read_results(tmp_path)

    return run_benchmarks


def read_results(directory):
    return json.loads((directory / "powers.json").read_text("utf-8"))


def get_values(content):
    return sorted(record["result"]["value"] for record in content["records"])


def test_results_are_saved_with_versions_and_reported_from_the_file(run_benchmarks, capsys):
    content = run_benchmarks("--seeds", "3")
    first = content["records"][0]
    assert first["cell"] == {"base": 2, "power": 2, "seed": 100}
    assert first["result"]["gap"] is None
    assert content["environments"][first["environment"]]["numpy"] == np.__version__
    output = capsys.readouterr().out
    assert "| 3 | 10 [9, 11] | 28 [27, 29] | 3 |" in output
    assert run_benchmarks("--report", experiment=make_experiment(failing_bases=(2, 3))) == content
    assert capsys.readouterr().out == output


def test_failed_cells_do_not_stop_others_and_are_retried(run_benchmarks, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2 of the cells failed"):
        run_benchmarks("--seeds", "1", experiment=make_experiment(failing_bases=(2,)))
    assert "no such power" in capsys.readouterr().err
    assert get_values(read_results(tmp_path)) == [9, 27]
    assert get_values(
        run_benchmarks("--seeds", "1", experiment=make_experiment(failing_bases=(3,)))
    ) == [4, 8, 9, 27]


def test_only_selects_cells_and_quick_uses_separate_file(run_benchmarks):
    assert get_values(run_benchmarks("--only", "base=3", "--only", "seed=101,104")) == [
        10,
        13,
        28,
        31,
    ]
    assert get_values(run_benchmarks("--quick")) == [10, 13, 28, 31]


def test_experiment_sets_default_seed_count(run_benchmarks):
    assert get_values(
        run_benchmarks("--only", "base=2", experiment=make_experiment(seed_count=2))
    ) == [4, 5, 8, 9]


def test_again_replaces_selected_results(run_benchmarks, tmp_path):
    run_benchmarks("--seeds", "1")
    selection = "powers", "--again", "--seeds", "1", "--only", "base=3"
    assert get_values(
        run_benchmarks(*selection, experiment=make_experiment(failing_bases=(2,)))
    ) == [4, 8, 9, 27]
    with pytest.raises(SystemExit, match="2 of the cells failed"):
        run_benchmarks(*selection, experiment=make_experiment(failing_bases=(3,)))
    assert get_values(read_results(tmp_path)) == [4, 8]


def test_page_option_inserts_tables_between_markers(run_benchmarks, tmp_path):
    page = tmp_path / "page.md"
    text = "γ\n<!-- powers -->\n{}<!-- end -->\nBetween\n<!-- roots -->\nkept\n<!-- end -->\n"
    page.write_text(text.format(""), "utf-8")
    run_benchmarks("--seeds", "1", "--only", "base=2", "--page", str(page))
    table = "\n| Base | 2 | 3 | Seeds |\n| --- | --- | --- | --- |\n| 2 | 4 | 8 | 1 |\n\n"
    assert page.read_text("utf-8") == text.format(table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["roots"], "there is no benchmark 'roots'"),
        (["--only", "base=5"], "no cell has base=5; the values are 2, 3"),
        (["--only", "base"], "'base' does not have the form KEY=A,B"),
        (["--again"], "--again needs the names"),
        (["powers", "--again", "--report"], "and no --report"),
        (["--page", "nowhere.md"], "--page nowhere.md is not a file"),
        (["--jobs", "0"], "'0' is not a positive"),
        (["--data", "nowhere"], "--data nowhere is not a directory"),
    ],
)
def test_invalid_arguments_are_named_in_error(run_benchmarks, capsys, arguments, message):
    with pytest.raises(SystemExit):
        run_benchmarks(*arguments)
    assert message in capsys.readouterr().err


def test_results_of_different_data_directories_are_not_mixed(run_benchmarks, tmp_path, capsys):
    run_benchmarks("--data", str(tmp_path), experiment=make_experiment(reads_data=True))
    with pytest.raises(SystemExit):
        run_benchmarks("--data", str(tmp_path.parent), experiment=make_experiment(reads_data=True))
    assert "holds results for other --data" in capsys.readouterr().err


def test_function_benchmark_receives_quick_and_data(tmp_path):
    calls = []
    benchmarks = {"plain": lambda *arguments: calls.append(arguments)}
    run_from_command_line(benchmarks, ["plain", "--quick", "--data", str(tmp_path)])
    assert calls == [(True, tmp_path)]


def test_local_jobs_run_in_other_processes(run_benchmarks):
    content = run_benchmarks("--seeds", "1", "--jobs", "2")
    assert get_values(content) == [4, 8, 9, 27]
    assert os.getpid() not in {record["result"]["process"] for record in content["records"]}


def test_dask_cluster_runs_cells(run_benchmarks):
    distributed = pytest.importorskip("distributed")
    local = {"host": "tcp://127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    with distributed.LocalCluster(threads_per_worker=1, **local) as cluster:
        content = run_benchmarks("--seeds", "1", "--dask", cluster.scheduler_address)
        (worker,) = cluster.workers.values()
        assert {record["result"]["process"] for record in content["records"]} == {worker.pid}
    assert get_values(content) == [4, 8, 9, 27]
    with (
        distributed.LocalCluster(threads_per_worker=2, processes=False, **local) as cluster,
        pytest.raises(SystemExit, match="one thread"),
    ):
        run_benchmarks("--dask", cluster.scheduler_address)


def test_bootstrap_interval_matches_normal_approximation():
    assert tables.bootstrap_interval([0, 1] * 200) == pytest.approx((0.451, 0.549), abs=0.004)
    assert tables.format_mean([2, None, 2]) == "2.0"
    assert tables.format_mean([None]) == "-"


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of ru_maxrss is specific to Linux")
def test_peak_memory_excludes_parent_process(tmp_path):
    usage = measure_command([sys.executable, "-c", "block = b'x' * 50 * 2**20"], tmp_path)
    assert 50 < usage["peak"] < 80
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        measure_command([sys.executable, "-c", "1 / 0"], tmp_path)

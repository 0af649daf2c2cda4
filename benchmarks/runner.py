"""The command line. It runs the cells that have no result and reports from the saved results.

`experiments.py` describes how to add an experiment. A benchmark may also be a function `run(quick,
data)` that prints its own table and saves no results.
"""

import argparse
import contextlib
import io
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import torch
from threadpoolctl import threadpool_limits

from benchmarks import pages, tables
from benchmarks.experiments import Cell, Experiment, Options
from benchmarks.records import ResultStore, describe_environment

Benchmark = Experiment | Callable[[bool, Path | None], None]
Selection = Sequence[tuple[str, list[str]]]
CellMapper = Callable[[Callable[[Cell], Any], Sequence[Cell]], Iterable[Any]]
"""A function that applies a callable to each cell and yields the outcomes in completion order."""
_EXPERIMENT_OPTIONS = ("report", "again", "page", "only", "seeds", "paper_protocol")


def run_from_command_line(
    benchmarks: Mapping[str, Benchmark], arguments: Sequence[str] | None = None
) -> None:
    parser = _build_parser(benchmarks)
    args = parser.parse_args(arguments)
    options = Options(args.quick, args.data, args.paper_protocol)
    try:
        selected = _select_benchmarks(benchmarks, args)
        plans = {
            name: _plan_experiment(name, benchmark, options, args)
            for name, benchmark in selected.items()
            if isinstance(benchmark, Experiment)
        }
    except ValueError as error:
        parser.error(str(error))
    if args.again:
        # Remove the results up front, so that an interrupted run can resume without --again.
        for store, pending in plans.values():
            store.remove_results(pending)
    failure_count = 0
    with _start_workers(args.jobs, args.dask) as map_cells:
        for name, benchmark in selected.items():
            print(f"\n## {name}")
            start = time.perf_counter()
            if isinstance(benchmark, Experiment):
                store, pending = plans[name]
                failure_count += _measure_all(benchmark, options, pending, store, map_cells)
                _print_report(benchmark, store, args.page)
            else:
                benchmark(options.quick, options.data)
            print(f"{name} took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    if failure_count:
        sys.exit(f"{failure_count} of the cells failed. Run the same command to retry them.")


def _build_parser(benchmarks: Mapping[str, Benchmark]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks")
    add = parser.add_argument
    add("benchmarks", nargs="*", help=f"any of {', '.join(benchmarks)}; by default all")
    add("--quick", action="store_true", help="one seed and small budgets")
    add("--data", type=Path, help="the directory of data sets")
    experiment_names = ", ".join(
        name for name, benchmark in benchmarks.items() if isinstance(benchmark, Experiment)
    )
    add = parser.add_argument_group(f"options of experiments ({experiment_names})").add_argument
    add("--out", type=Path, default=Path("runs/benchmarks"), help="default: %(default)s")
    add("--report", action="store_true", help="run nothing; print the results in --out")
    add("--again", action="store_true", help="discard the selected cells' results and rerun them")
    add(
        "--page",
        type=Path,
        help="also insert the tables between their markers in this Markdown file",
    )
    add(
        "--seeds",
        type=_parse_positive_integer,
        metavar="N",
        help="default: 5 for most, 1 with --quick",
    )
    add(
        "--only",
        type=_parse_selection,
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="cells",
    )
    add("--paper-protocol", action="store_true", help="1,000 episodes, split 70/15/15")
    add(
        "--jobs",
        type=_parse_positive_integer,
        default=1,
        metavar="N",
        help="local processes; default: 1",
    )
    add("--dask", metavar="ADDRESS", help="use this scheduler's workers, of one thread each")
    return parser


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parse_selection(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    if not values:
        raise argparse.ArgumentTypeError(f"{text!r} does not have the form KEY=A,B")
    return key, values.split(",")


def _select_benchmarks(
    benchmarks: Mapping[str, Benchmark], args: argparse.Namespace
) -> dict[str, Benchmark]:
    if args.data and not args.data.is_dir():
        raise ValueError(f"--data {args.data} is not a directory")
    if args.page and not args.page.is_file():
        raise ValueError(f"--page {args.page} is not a file")
    if args.again and (args.report or not args.benchmarks):
        raise ValueError("--again needs the names of the benchmarks to run, and no --report")
    needs_cells = any(getattr(args, option) for option in _EXPERIMENT_OPTIONS)
    eligible = [
        name for name in benchmarks if isinstance(benchmarks[name], Experiment) or not needs_cells
    ]
    for name in args.benchmarks:
        if name not in benchmarks:
            raise ValueError(f"there is no benchmark {name!r}")
        if name not in eligible:
            raise ValueError(f"{name} saves no results, and takes only --quick and --data")
    return {name: benchmarks[name] for name in args.benchmarks or eligible}


def _plan_experiment(
    name: str, experiment: Experiment, options: Options, args: argparse.Namespace
) -> tuple[ResultStore, list[Cell]]:
    """Return the result store and the pending cells, ordered by seed."""
    stem = name + "-paper" * options.paper + "-quick" * options.quick
    store = ResultStore(args.out / f"{stem}.json", options.data if experiment.reads_data else None)
    if args.report:
        return store, []
    count = args.seeds or (1 if options.quick else experiment.seed_count)
    seeds = range(tables.FIRST_SEED, tables.FIRST_SEED + count)
    cells, completed = list(experiment.list_cells(options)), store.list_completed_cells()
    selected = _filter_cells(
        [{**cell, "seed": seed} for seed in seeds for cell in cells], args.only
    )
    return store, [cell for cell in selected if args.again or cell not in completed]


def _filter_cells(cells: list[Cell], selection: Selection) -> list[Cell]:
    for key, values in selection:
        known = dict.fromkeys(str(cell[key]) for cell in cells if key in cell)
        if unknown := [value for value in values if value not in known]:
            hint = f"; the values are {', '.join(known)}" if known else ""
            raise ValueError(f"no cell has {key}={unknown[0]}{hint}")
        cells = [cell for cell in cells if str(cell.get(key)) in values]
    return cells


@contextlib.contextmanager
def _start_workers(jobs: int, address: str | None) -> Iterator[CellMapper]:
    if address is None:
        parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
        yield lambda function, cells: parallel(joblib.delayed(function)(cell) for cell in cells)
        return
    # joblib's Dask backend would run the cells locally if the cluster had only one worker.
    from distributed import Client, as_completed

    with Client(address) as client:
        # Cells that shared a process would share its random state and its CPU clock.
        if any(threads > 1 for threads in client.nthreads().values()):
            sys.exit("Each Dask worker must have one thread: `dask worker --nthreads 1`.")
        yield lambda function, cells: (
            future.result() for future in as_completed(client.map(function, cells, pure=False))
        )


def _measure_all(
    experiment: Experiment,
    options: Options,
    cells: Sequence[Cell],
    store: ResultStore,
    map_cells: CellMapper,
) -> int:
    """Save each result on completion, and return the number of failed cells."""
    outcomes, failure_count = (
        map_cells(partial(_measure_cell, experiment.measure_cell, options), cells),
        0,
    )
    for count, (cell, outcome) in enumerate(outcomes, start=1):
        label = f"{count}/{len(cells)} " + " ".join(f"{key}={cell[key]}" for key in cell)
        if isinstance(outcome, str):
            failure_count += 1
            print(f"{label} failed:\n{outcome}", file=sys.stderr)
        else:
            store.add_result(cell, *outcome)
            print(f"{label}: {outcome[1]:.1f} s", file=sys.stderr)
    return failure_count


def _measure_cell(
    measure: Callable[..., Mapping[str, Any]], options: Options, cell: Cell
) -> tuple[Cell, tuple[Mapping[str, Any], float, Mapping[str, Any]] | str]:
    """Return `cell` with its (result, CPU seconds, environment), or with the traceback."""
    # Use one thread so that times are comparable across machines and values of --jobs.
    torch.set_num_threads(1)
    environment, start = describe_environment(), time.process_time()
    try:
        with threadpool_limits(1):
            result = measure(options, **cell)
    except Exception:
        return cell, traceback.format_exc()
    return cell, (result, round(time.process_time() - start, 2), environment)


def _print_report(experiment: Experiment, store: ResultStore, page: Path | None) -> None:
    results = store.to_frame()
    if results.empty:
        print(f"There are no results in {store.path}.")
        return
    with contextlib.redirect_stdout(io.StringIO()) as output:
        experiment.print_report(results, store.path.with_suffix(".png"))
    print(output.getvalue(), end="")
    if page:
        pages.insert_tables(page, store.path.stem, output.getvalue())

"""The learning track of the 2023 planning competition, with LAMA-first beside it on a sample.

Every limit and every time is in CPU seconds, so that other load on the machine does not matter.
"""

import atexit
import csv
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import logic_reward
from benchmarks.plan_validator import validate_plan
from benchmarks.processes import measure_command
from benchmarks.tables import FIRST_SEED, format_range, print_header, print_row

_ARCHIVE = "ipc2023-all"
_LEVELS = ("easy", "medium", "hard")
_TIME_LIMIT = 60
_SEARCH_TIME_LIMIT = 10
_MAX_FAILURES_IN_A_ROW = 3
_LAMA_SAMPLE = ("p05", "p15")
_LAMA_TIME_LIMIT = 10


@dataclass(frozen=True)
class _Solution:
    length: int
    seconds: float


def run_planning(quick: bool, data: Path | None) -> None:
    if not has_archive(data):
        print(f"Skipped: --data must be a directory with {_ARCHIVE}.tar.xz.")
        return
    root = extract_domains(data)
    domains = sorted(path for path in root.iterdir() if path.is_dir())
    with TemporaryDirectory() as name:
        models = Path(name)
        solutions = _run_domains(
            root, domains[:1] if quick else domains, 2 if quick else None, models
        )
        if not quick:
            _print_scaling(solutions, domains)
            _compare_with_lama(solutions, domains, models)


def has_archive(data: Path | None) -> bool:
    return data is not None and any(data.glob(f"{_ARCHIVE}*"))


@cache
def extract_domains(data: Any) -> Path:
    """Return the directory of the domains, which is temporary unless `data` has it unpacked."""
    if not (data / _ARCHIVE).is_dir():
        with tarfile.open(data / f"{_ARCHIVE}.tar.xz") as archive:
            archive.extractall(data := Path(mkdtemp()), filter="data")
        atexit.register(shutil.rmtree, data)
    return data / _ARCHIVE


def _run_domains(
    root: Path, domains: list[Path], count: int | None, models: Path
) -> dict[Path, _Solution]:
    """Print a row for each domain, save its model in `models`, and return the rules' solutions."""
    with (root / "best_known.csv").open(encoding="utf-8") as file:
        best = {root / row["problem"]: int(row["length"]) for row in csv.DictReader(file)}

    def compute_quality(found: dict[Path, _Solution]) -> str:
        return f"{sum(min(1, best[path] / max(x.length, 1)) for path, x in found.items()):.1f}"

    print_header(
        "Domain", "Rules", "Fit, s", *map(str.title, _LEVELS), "Solved", "Quality", "Slowest, s",
        "Solved with search", "Quality with search",
    )  # fmt: skip
    all_by_rules: dict[Path, _Solution] = {}
    all_with_search: dict[Path, _Solution] = {}
    for domain in domains:
        start = time.process_time()
        model = logic_reward.fit_problems(domain / "training", seed=FIRST_SEED, time_limit=None)
        fit_seconds = time.process_time() - start
        print(model, file=sys.stderr)
        model.save(models / domain.name)
        by_rules: dict[Path, _Solution] = {}
        levels = [sorted((domain / "testing" / name).glob("*.pddl"))[:count] for name in _LEVELS]
        for paths in levels:
            by_rules |= _solve_level(model, paths, {}, search=False)
        with_search = dict(by_rules)
        for paths in levels:
            with_search |= _solve_level(model, paths, by_rules, search=True)
        counts = (sum(path in by_rules for path in paths) for paths in levels)
        slowest = max((solution.seconds for solution in by_rules.values()), default=0)
        print_row(
            domain.name, len(model.rules), f"{fit_seconds:.0f}", *counts, len(by_rules),
            compute_quality(by_rules), f"{slowest:.1f}", len(with_search),
            compute_quality(with_search),
        )  # fmt: skip
        all_by_rules |= by_rules
        all_with_search |= with_search
    counts = (sum(path.parent.name == name for path in all_by_rules) for name in _LEVELS)
    print_row(
        "Total", "", "", *counts, len(all_by_rules), compute_quality(all_by_rules), "",
        len(all_with_search), compute_quality(all_with_search),
    )  # fmt: skip
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"\nPeak memory of the whole run: {peak:.1f} GB.")
    return all_by_rules


def _solve_level(
    model: logic_reward.PlanningModel,
    paths: list[Path],
    solved: dict[Path, _Solution],
    search: bool,
) -> dict[Path, _Solution]:
    """Solve and validate the problems not in `solved`, until several in a row have failed."""
    solutions, failure_count = {}, 0
    for path in paths:
        start, plan = time.process_time(), None
        if path not in solved:
            with _limit_cpu_time(_SEARCH_TIME_LIMIT if search else _TIME_LIMIT):
                plan = model.solve(path, search=search, time_limit=None)
        if plan is not None:
            solutions[path] = _Solution(len(plan), time.process_time() - start)
            validate_plan(path.parents[2] / "domain.pddl", path, plan)
        failure_count = 0 if path in solved or path in solutions else failure_count + 1
        if failure_count == _MAX_FAILURES_IN_A_ROW:
            break
    return solutions


@contextmanager
def _limit_cpu_time(seconds: float) -> Iterator[None]:
    """Leave the enclosed block once it has used `seconds` of CPU time."""

    def raise_timeout(*_: object) -> None:
        raise _TimeLimitExceeded

    previous = signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except _TimeLimitExceeded:
        pass
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


class _TimeLimitExceeded(BaseException):
    pass


def _print_scaling(solutions: dict[Path, _Solution], domains: list[Path]) -> None:
    """A unit is a list in the file or a step of the plan, so linear time gives equal columns."""
    print_header("Microseconds per fact and step", *map(str.title, _LEVELS))
    for domain in domains:
        cells = []
        for level in _LEVELS:
            paths = [path for path in solutions if path.parent == domain / "testing" / level]
            size = sum(path.read_bytes().count(b"(") + solutions[path].length for path in paths)
            cells.append(
                f"{1e6 * sum(solutions[x].seconds for x in paths) / size:.0f}" if paths else "-"
            )
        print_row(domain.name, *cells)


def _compare_with_lama(solutions: dict[Path, _Solution], domains: list[Path], models: Path) -> None:
    if (spec := find_spec("up_fast_downward")) is None or spec.origin is None:
        print("\nSkipped LAMA-first: install the `benchmarks` extra.")
        return
    driver, ratios = Path(spec.origin).with_name("downward") / "fast-downward.py", []
    print_header(
        "Medium problem", "Rules, s", "LAMA-first, s", "`solve` command, s", "Rules, steps",
        "LAMA-first, steps",
    )  # fmt: skip
    for domain in domains:
        for path in (domain / "testing" / "medium" / f"{name}.pddl" for name in _LAMA_SAMPLE):
            pair = solutions.get(path), _run_lama(driver, domain / "domain.pddl", path)
            seconds = [f"{x.seconds:.3f}" if x else "failed" for x in pair] + ["-"]
            if pair[0] and pair[1]:
                arguments = ["-m", "logic_reward.cli", "solve", domain.name, str(path.resolve())]
                command_seconds = measure_command([sys.executable, *arguments], models)["cpu"]
                ratios.append([pair[1].seconds / x for x in (pair[0].seconds, command_seconds)])
                seconds[-1] = f"{command_seconds:.2f}"
            print_row(
                f"{domain.name} {path.stem}", *seconds, *(x.length if x else "-" for x in pair)
            )
    for way, values in zip(
        ("In a running process", "As a command"), zip(*ratios, strict=True), strict=False
    ):
        print(
            f"\n{way}, on the {len(values)} that both solve, the rules are "
            f"{geometric_mean(values):.1f} times as fast (geometric mean; {format_range(values)})."
        )


def _run_lama(driver: Path, domain: Path, problem: Path) -> _Solution | None:
    with TemporaryDirectory() as directory:
        options = ["--alias", "lama-first", "--overall-time-limit", f"{_LAMA_TIME_LIMIT}s"]
        start = _get_child_seconds()
        command = [sys.executable, str(driver), *options, str(domain), str(problem)]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        seconds, plan_path = _get_child_seconds() - start, Path(directory) / "sas_plan"
        # Fast Downward's statuses from 30 on are errors, and those below it are limits.
        if result.returncode >= 30 or result.returncode == 1:
            raise RuntimeError(f"Fast Downward failed on {problem}:\n{result.stderr}")
        if not plan_path.exists():
            return None
        plan = [line for line in plan_path.read_text("utf-8").splitlines() if line.startswith("(")]
    validate_plan(domain, problem, plan)
    return _Solution(len(plan), seconds)


def _get_child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

"""Measure the time and peak memory of a command or a statement, in a process of its own."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

Usage = dict[str, float]
"""The `wall` and `cpu` times in seconds, and the `peak` resident set size in MB (Linux)."""

# On Linux a child inherits its parent's `ru_maxrss`, so a small launcher starts the command.
_LAUNCHER_SCRIPT = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=open("stdout.txt", "wb"))
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps(dict(wall=wall, cpu=used.ru_utime + used.ru_stime, peak=used.ru_maxrss / 1024)))
sys.exit(status)
"""
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Statements run in forks of one process that has imported these. Optimisers import `_dynamo`.
_API_MODULES = "diagnoses estimators evaluation fit_env fit_log fit_problems logs report reward"
_PRELOADED = ["torch._dynamo", "datasets", *(f"logic_reward.api.{x}" for x in _API_MODULES.split())]


def measure_command(command: Sequence[str], directory: Path) -> Usage:
    """Measure `command` on one thread. It runs in `directory` and writes stdout to a file there."""
    # Allow bytecode caching, as in an installed package.
    environment = (
        os.environ | dict.fromkeys(_THREAD_VARIABLES, "1") | {"PYTHONDONTWRITEBYTECODE": ""}
    )
    arguments = [sys.executable, "-c", _LAUNCHER_SCRIPT, *command]
    process = subprocess.run(
        arguments, capture_output=True, text=True, cwd=directory, env=environment
    )
    if process.returncode or "Traceback" in process.stderr:
        raise RuntimeError(
            f"`{' '.join(command)}` exited with {process.returncode}:\n{process.stderr}"
        )
    return json.loads(process.stdout)


def measure_statement(setup: str, statement: str, teardown: str, directory: Path) -> Usage:
    """Measure `statement` alone. Its `peak` is the memory that it adds to the process."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *_PRELOADED])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_run_statement, setup, statement, teardown, directory).result()


def _run_statement(setup: str, statement: str, teardown: str, directory: Path) -> Usage:
    namespace: dict[str, Any] = {}
    torch.set_num_threads(1)
    with (
        chdir(directory),
        threadpool_limits(1),
        Path("output.txt").open("w", encoding="utf-8") as output,
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        exec(setup, namespace)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the current size.
        wall, cpu, peak = time.perf_counter(), time.process_time(), _read_peak_megabytes()
        exec(statement, namespace)
        usage = {
            "wall": time.perf_counter() - wall,
            "cpu": time.process_time() - cpu,
            "peak": _read_peak_megabytes() - peak,
        }
        exec(teardown, namespace)
    return usage


def _read_peak_megabytes() -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("utf-8"))
    return int(kilobytes) / 1024

"""Time default fits beside those of release 0.3.0, which is read from the repository's history."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.processes import measure_command
from benchmarks.snippets import ROOT
from benchmarks.tables import get_seeds, print_header, print_row

_RELEASE_COMMIT = "7ee3de9"
# It uses only what both versions document. The first fits are untimed, and load every module.
_SCRIPT = """
import json, sys, time
source, seed, icu = sys.argv[1], int(sys.argv[2]), sys.argv[3]
sys.path.insert(0, source)
import gymnasium as gym, logic_envs, logic_reward

def time_fit(*arguments, **options):
    start = time.process_time()
    logic_reward.fit(*arguments, seed=seed, **options)
    return time.process_time() - start

env, seconds = gym.make("LogicSorting-v0", size=4), {}
time_fit(logic_envs.demonstrate(env, 20), env, predicates="primitive")
for task in ("BlocksWorld", "Sorting", "ShortestPath"):
    env = gym.make(f"Logic{task}-v0", size=(4, 12))
    episodes = logic_envs.demonstrate(env, 200, noise=0.1, seed=seed)
    for predicates in ("full", "primitive"):
        seconds[f"{task}, `{predicates}`"] = time_fit(episodes, env, predicates=predicates)
if icu:
    import pandas
    log, keys = pandas.read_csv(icu), dict(episode="stay_id", time="hour", action="treatment")
    time_fit(log[:500], **keys)
    seconds["The ICU log"] = time_fit(log, **keys)
print(json.dumps(seconds))
"""


def run_fit_time(quick: bool, data: Path | None) -> None:
    """The two versions alternate, each seed in a new process."""
    command = ["git", "-C", str(ROOT), "archive", _RELEASE_COMMIT, "logic_envs", "logic_reward"]
    if quick or (archive := subprocess.run(command, capture_output=True)).returncode:
        print(f"Skipped: fit-time needs commit {_RELEASE_COMMIT} in the clone, and no --quick.")
        return
    icu = data.resolve() / "icu-decisions" / "decisions.csv" if data else ""
    with tempfile.TemporaryDirectory() as directory:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(directory, filter="data")
        sources, runs = (directory, ROOT), []
        for seed in get_seeds(quick, 3):
            for source in sources:
                arguments = [sys.executable, "-c", _SCRIPT, *map(str, (source, seed, icu))]
                measure_command(arguments, Path(directory))
                runs.append(json.loads((Path(directory) / "stdout.txt").read_bytes()))
    released, current = (pd.DataFrame(runs[index::2]).mean() for index in range(2))
    print_header("Fit", "0.3.0, CPU seconds", "This version", "Ratio")
    for name, seconds in current.items():
        print_row(
            name, f"{released[name]:.2f}", f"{seconds:.2f}", f"{seconds / released[name]:.2f}"
        )

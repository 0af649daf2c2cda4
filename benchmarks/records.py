"""Store an experiment's results in one JSON file, with one line per cell and seed."""

import contextlib
import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.experiments import Cell
from logic_envs.core.files import write_atomically

_PACKAGES = ("numpy", "scipy", "torch", "gymnasium", "stable-baselines3", "imitation")


class ResultStore:
    """A result file. Every update is atomic, so a run can be interrupted at any point."""

    def __init__(self, path: Path, data: Path | None = None) -> None:
        self.path = path
        # Store a hash, because the file may be published and the directory path may be private.
        self._data_hash = data and _hash_text(str(data.resolve()))

    def list_completed_cells(self) -> list[Cell]:
        """Return the cells, with their seeds, that already have a result."""
        content = self._read_file()
        if content["data"] != self._data_hash:
            raise ValueError(f"{self.path} holds results for other --data. Pass a different --out.")
        return [record["cell"] for record in content["records"]]

    def add_result(
        self, cell: Cell, result: Mapping[str, Any], seconds: float, environment: Mapping[str, Any]
    ) -> None:
        content, name = self._read_file(), _hash_text(json.dumps(environment))
        record = {"cell": cell, "result": result, "cpu_seconds": seconds, "environment": name}
        self._write_file(
            {**content["environments"], name: environment}, [*content["records"], record]
        )

    def remove_results(self, cells: Sequence[Cell]) -> None:
        content = self._read_file()
        kept = [record for record in content["records"] if record["cell"] not in cells]
        self._write_file(content["environments"], kept)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {**record["cell"], **record["result"], "cpu_seconds": record["cpu_seconds"]}
            for record in self._read_file()["records"]
        )

    def _read_file(self) -> dict[str, Any]:
        if self.path.exists():
            return json.loads(self.path.read_bytes())
        return {"data": self._data_hash, "environments": {}, "records": []}

    def _write_file(self, environments: Mapping[str, Any], records: list[dict[str, Any]]) -> None:
        used = {record["environment"]: environments[record["environment"]] for record in records}
        header = _to_json({"data": self._data_hash, "environments": used})
        lines = ",\n".join(map(_to_json, records))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, f'{header[:-1]}, "records": [\n{lines}\n]}}\n'.encode())


@cache
def describe_environment() -> dict[str, Any]:
    """Return the package versions and the hardware of this process."""
    return {
        "commit": _get_commit(),
        "python": platform.python_version(),
        **{name: version(name) for name in _PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _get_processor(),
        "cores": os.cpu_count(),
    }


def _get_commit() -> str | None:
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def _get_processor() -> str:
    # On Linux, `platform.processor` does not return the model name.
    with contextlib.suppress(OSError, IndexError):
        after = Path("/proc/cpuinfo").read_text("utf-8").split("model name")[1]
        return after.splitlines()[0].strip(": \t")
    return platform.processor()


def _to_json(value: object) -> str:
    """Serialise `value` as strict JSON, converting NumPy values to built-ins and NaN to null."""
    nonstandard_json = json.dumps(value, default=lambda array: array.tolist())
    return json.dumps(
        json.loads(nonstandard_json, parse_constant=lambda _: None), ensure_ascii=False
    )


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]

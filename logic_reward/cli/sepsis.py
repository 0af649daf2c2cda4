from __future__ import annotations

import shlex
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from logic_reward.cli.output import AsJson, print_json, print_note, print_result
from logic_reward.storage.files import check_new_file

if TYPE_CHECKING:
    from logic_reward.data.clinical import Summary


def build_sepsis_table(
    folder: Path, /, *, out: Path, hours: int = 4, overwrite: bool = False, as_json: AsJson = False
) -> None:
    """Convert a MIMIC-III or MIMIC-IV directory to a table of sepsis treatment decisions.

    Args:
        folder: The download from PhysioNet, full or demo, compressed or not.
        out: The output directory for decisions.csv and predicates.txt.
        hours: The interval between decisions, at most 24.
        overwrite: Replace those two files if they exist.
        as_json: Print the definition and the counts as JSON.
    """
    from logic_envs.core.files import write_atomically
    from logic_reward.applications.sepsis.signs import GOAL, format_predicates
    from logic_reward.data.clinical import sepsis_table

    table_path, predicates_path = out / "decisions.csv", out / "predicates.txt"
    if out.exists():
        check_new_file(table_path, overwrite=overwrite)
        check_new_file(predicates_path, overwrite=overwrite)
    else:
        check_new_file(out, overwrite=False)
    decisions, summary = sepsis_table(folder, hours=hours)
    out.mkdir(exist_ok=True)
    write_atomically(table_path, decisions.to_csv(index=False, lineterminator="\n").encode())
    write_atomically(predicates_path, format_predicates().encode())
    print_note(f"Wrote {table_path} and {predicates_path}.")

    command = shlex.join(
        [
            *("logic-reward", "fit", str(table_path), "--episode", "stay_id", "--time", "hour"),
            *("--action", "treatment", "--group", "subject_id"),
            *("--predicates", str(predicates_path)),
            *("--goal", GOAL, "--ignore", "discharged", "--out", str(out / "run")),
        ]
    )
    if as_json:
        print_json({**asdict(summary), "next": command})
    else:
        _print_summary(summary)
        print_result(f"\nNext:\n{command}")


def _print_summary(summary: Summary) -> None:
    for name, text in {summary.database: ", ".join(summary.files), **summary.definition}.items():
        print_result(
            textwrap.fill(text, 96, initial_indent=f"{name:11}", subsequent_indent=" " * 11)
        )
    print_result(f"\n{summary.icu_stays:>9,}  ICU stays")
    _print_counts({reason: -count for reason, count in summary.left_out.items()})
    print_result(
        f"{summary.stays:>9,}  stays of {summary.patients:,} patients; "
        f"{summary.discharged:,} led to a live discharge\n"
    )
    print_result(f"{summary.decisions:>9,}  decisions")
    _print_counts(summary.treatments)
    print_result("\nDropped:")
    _print_counts(summary.dropped)


def _print_counts(counts: dict[str, int]) -> None:
    for label, count in counts.items():
        print_result(f"{count:>9,}    {label}")

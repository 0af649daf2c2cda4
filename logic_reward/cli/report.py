from pathlib import Path

from logic_reward.cli.logs import NO_FILE_OPTIONS, FileOptions, Names
from logic_reward.cli.output import print_note


def write_model_report(
    folder: Path,
    data: Path | None = None,
    /,
    *,
    out: Path,
    episodes: Names = None,
    first: int | None = None,
    title: str | None = None,
    overwrite: bool = False,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Write an HTML page with a saved model's rules, their fit and episode traces.

    Args:
        folder: The directory in which `fit` saved the model.
        data: A log, a file of episodes or PDDL problems, on which the fit is measured too.
        out: The .html file to write.
        episodes: The ids of the episodes to step through; outside a log, numbers from 0.
            In a log without episodes, rows' indices from 0.
            This puts a log's rows and ids on the page.
        first: Step through so many of the first episodes instead.
            [default: 0 for a log, otherwise up to 3]
        title: The page's heading.
        overwrite: Replace the file if it exists.
    """
    from logic_reward.api.model import load

    if episodes and first is not None:
        raise ValueError("Give --episodes or --first, not both.")
    model, selection = load(folder), episodes or first
    model.report(
        out, data, episodes=selection, title=title, overwrite=overwrite, **file.get_given()
    )
    privacy_note = " It holds rows and ids of the log: share it only as you would the log."
    print_note(f"Wrote {out}.{privacy_note if model.layout and selection else ''}")

from pathlib import Path
from typing import cast

from logic_reward.cli.logs import NO_FILE_OPTIONS, FileOptions
from logic_reward.cli.output import get_result_stream


def predict_log(
    folder: Path, log: Path, /, *more_logs: Path, file: FileOptions = NO_FILE_OPTIONS
) -> None:
    """Print each row's keys and its action probabilities, or a continuous action, as CSV.

    A Parquet file or directory is streamed, so it may be larger than memory.

    Args:
        folder: The directory in which `fit` saved the model.
        log: A table with the columns that the rules read. An episode's last action may be blank.
        more_logs: Further files of the same log.
    """
    from logic_reward.api.model import TableModel, load
    from logic_reward.data.logs import FormatOptions, write_csv

    model = load(folder)
    if not isinstance(model, TableModel):
        raise ValueError(f"The model in {folder} was fitted on an env, and predict needs a log's.")
    options = cast(FormatOptions, file.get_given())
    for index, table in enumerate(model.iter_predictions([log, *more_logs], **options)):
        write_csv(table, get_result_stream(), float_format="%.9g", has_header=not index)

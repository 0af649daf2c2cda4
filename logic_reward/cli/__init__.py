"""The `logic-reward` command. Subcommands import lazily, to keep `--help` fast."""

import atexit
import gc
import re
import sys
import warnings
from collections.abc import Callable, Sequence

from cyclopts import App, Parameter
from rich.console import Console

from logic_reward.cli import (
    demo,
    diagnoses,
    edit,
    evaluate,
    explain,
    export,
    fit,
    play,
    predict,
    record,
    rename,
    report,
    reward,
    sepsis,
    show,
    solve,
)
from logic_reward.cli.output import detach_stdout, print_note, reserve_for_results

_SIGPIPE_EXIT_STATUS = 141
_GC_THRESHOLD = 50_000

app = App(
    name="logic-reward",
    help="Learn a tree of logic rules, and a policy that follows it, from demonstrations or a log.",
    default_parameter=Parameter(negative=()),
)
_SUBCOMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "fit": fit.fit_model,
    "show": show.show,
    "predict": predict.predict_log,
    "evaluate": evaluate.evaluate_model,
    "explain": explain.explain_episode,
    "report": report.write_model_report,
    "export": export.export_rules,
    "edit": edit.edit_model,
    "rename": rename.rename_predicate,
    "reward": reward.run_reward_recovery,
    "sepsis": sepsis.build_sepsis_table,
    "solve": solve.solve_problem,
    "record": record.record_episode,
    "play": play.play_env,
}
for index, (name, function) in enumerate(_SUBCOMMANDS.items()):
    app.command(function, name=name, sort_key=index)
app.command(diagnoses.app)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one subcommand. Input and I/O errors are reported in one message, with no traceback."""
    # A caller that passes `arguments` keeps running, so the process's settings are left alone.
    if arguments is None:
        # Imports and parsers allocate millions of objects that are never garbage.
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
    try:
        stream = detach_stdout() if arguments is None else sys.stdout
        with warnings.catch_warnings(), reserve_for_results(stream):
            warnings.showwarning = lambda message, *_, **__: print_note(str(message))
            app(arguments, console=Console(file=stream), error_console=Console(stderr=True))
    except BrokenPipeError:
        # The reading process, such as `head`, closed the pipe.
        sys.exit(_SIGPIPE_EXIT_STATUS)
    except (ValueError, OSError) as error:
        sys.exit("error: " + re.sub(r"^\[Errno \d+\] ", "", str(error)))
    except MemoryError:
        sys.exit("error: Out of memory. Use a smaller size or less data.")

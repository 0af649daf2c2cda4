"""Results go to standard output, and everything else to standard error.

While a subcommand runs, `sys.stdout` is standard error, since imports and envs print to it.
Subcommands write their results with `print_result`, or to `get_result_stream()`.
"""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from cyclopts import Parameter

if TYPE_CHECKING:
    from logic_reward.api.evaluation import Score

AsJson = Annotated[bool, Parameter(name="--json")]

_STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR = 1, 2
_RESULT_STREAM: ContextVar[TextIO] = ContextVar("result_stream")


def detach_stdout() -> TextIO:
    """Return a new stream on standard output, and point file descriptor 1 at standard error.

    This covers native code, child processes and exit handlers, so it is never undone.
    """
    descriptor = os.dup(_STDOUT_DESCRIPTOR)
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)
    return os.fdopen(descriptor, "w")


@contextmanager
def reserve_for_results(stream: TextIO) -> Iterator[None]:
    """Make `stream` the result stream, and redirect `sys.stdout` to standard error, in UTF-8."""
    # Standard error too, since a tree is drawn in ASCII if `sys.stdout` cannot encode it.
    for target in (stream, sys.stderr):
        if isinstance(target, io.TextIOWrapper):
            target.reconfigure(encoding="utf-8", errors="backslashreplace")
    token = _RESULT_STREAM.set(stream)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _RESULT_STREAM.reset(token)
        # Flushed here, since an error at interpreter exit could not be reported.
        _flush_results(stream)


def _flush_results(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError as error:
        # Discards the buffer, which would otherwise raise again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise OSError(error.errno, f"Cannot write the output: {error.strerror}.") from None


def get_result_stream() -> TextIO:
    """Return the command's real standard output."""
    return _RESULT_STREAM.get(sys.stdout)


def print_result(value: object = "") -> None:
    """Print a line or a block of the subcommand's result."""
    stream = get_result_stream()
    print(value, file=stream)
    _flush_results(stream)


def print_note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print_result(json.dumps(value, indent=2))


def print_scores(scores: Sequence[Score]) -> None:
    """Print a table of the goals reached, if the env has any, and one of returns beside random."""
    from logic_reward.rules.returns import format_return

    has_goal = any(score.solved is not None for score in scores)
    if has_goal:
        has_expert = any(score.as_short is not None for score in scores)
        print_result(f"{'':24}solved    moves{'   as short as the expert' if has_expert else ''}")
        for score in scores:
            moves = "-" if score.moves is None else f"{score.moves:.1f}"
            as_short = f"   {_format_percent(score.as_short or 0)}" if has_expert else ""
            solved = _format_percent(score.solved or 0)
            print_result(f"{score.policy:24}{solved:>6} {moves:>8}{as_short}")
    if not has_goal or any(score.policy == "random" for score in scores):
        is_scaled = scores[0].scaled_score is not None
        print_result(f"{'':24}{'mean return':>16}{'   scaled score' if is_scaled else ''}")
        for score in scores:
            mean_return = format_return(score.mean_return, score.standard_error)
            scaled_score = f"   {score.scaled_score:z.2f}" if is_scaled else ""
            print_result(f"{score.policy:24}{mean_return:>16}{scaled_score}")
    for score in scores:
        if score.unfinished:
            print_note(
                f"{score.policy}: {_format_percent(score.unfinished)} of the episodes were stopped "
                "at the step limit, which --max-steps sets."
            )


def _format_percent(fraction: float) -> str:
    # Rounded down, so that 100% means every episode.
    return f"{int(fraction * 1000 + 1e-9) / 10:g}%"

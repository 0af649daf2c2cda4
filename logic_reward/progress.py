"""Progress bars and messages on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_MUTED = ContextVar("muted", default=False)


def make_progress(shown: bool) -> Progress:
    """Return a transient progress display, enabled only in a terminal or a notebook."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    return Progress(
        *columns, console=console, transient=True, disable=hidden, redirect_stdout=False
    )


@contextmanager
def show_activity(description: str, shown: bool) -> Iterator[None]:
    """Show an indeterminate progress bar while the context is active."""
    with make_progress(shown) as progress:
        progress.add_task(description, total=None)
        yield


def print_message(text: str, shown: bool) -> None:
    """Print a result to standard error, also if that is not a terminal."""
    if shown and not _MUTED.get():
        print(text, file=sys.stderr, flush=True)


@contextmanager
def mute_messages() -> Iterator[None]:
    """Keep the progress bars but drop the messages, for a caller that prints the results itself."""
    token = _MUTED.set(True)
    try:
        yield
    finally:
        _MUTED.reset(token)

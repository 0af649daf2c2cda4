"""Read, write and format the Markdown pages of the documentation."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]
MARKER = "<!-- `python -m docs.generate` writes the rest of this page from the code. -->"


def read_page(page: str) -> str:
    return (ROOT / page).read_text(encoding="utf-8")


def save_page(page: str, text: str) -> None:
    (ROOT / page).write_text(text, encoding="utf-8", newline="\n")


def append_generated_text(page: str, paragraphs: Iterable[str]) -> str:
    """Return the introduction of `page`, followed by `MARKER` and `paragraphs`."""
    introduction = read_page(page).partition(MARKER)[0]
    return introduction + "\n\n".join([MARKER, *filter(None, paragraphs)]) + "\n"


def make_anchor(heading: str) -> str:
    """Return the URL fragment of `heading`."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format a Markdown table, or return an empty string if `rows` is empty."""
    lines = [_format_row(cells) for cells in rows]
    return "\n".join([_format_row(header), "|---" * len(header) + "|", *lines]) if lines else ""


def _format_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

"""Insert an experiment's tables into a documentation page."""

from pathlib import Path

from logic_envs.core.files import write_atomically


def insert_tables(page: Path, name: str, tables: str) -> None:
    """Replace the text between `<!-- name -->` and `<!-- end -->`, if `page` has both markers."""
    before, start, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if end:
        write_atomically(page, f"{before}{start}{tables}\n{end}{after}".encode())

"""Run the Python blocks of a docs page, so that tests and benchmarks use the documented code."""

from typing import Any

from docs.generate.pages import ROOT
from docs.generate.snippets import read_code_blocks

__all__ = ["ROOT", "read_python_blocks", "run_blocks"]


def read_python_blocks(page: str) -> list[str]:
    return [block.code for block in read_code_blocks(page) if block.language == "python"]


def run_blocks(code_blocks: list[str], **variables: Any) -> dict[str, Any]:
    """Run the code blocks in one namespace and return that namespace."""
    namespace = {"__name__": "snippet", **variables}
    for code in code_blocks:
        exec(code, namespace)
    return namespace

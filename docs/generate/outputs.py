"""Run the snippets of some pages, and update the output shown below each snippet."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from docs.generate.pages import ROOT, read_page, save_page
from docs.generate.snippets import read_code_blocks, register_example_env, run_block

# The pages of one group share a working directory, in which a later page reads an earlier's model.
PAGE_GROUPS = (
    ("README.md",),
    ("docs/tutorial.md", "docs/rules.md"),
    ("docs/add-an-env.md", "docs/invention.md", "docs/pddl.md", "docs/reward.md"),
)


def write_outputs() -> None:
    for pages in PAGE_GROUPS:
        with TemporaryDirectory() as directory, chdir(directory), register_example_env():
            Path("examples").symlink_to(ROOT / "examples")
            for page in pages:
                update_outputs(page)


def update_outputs(page: str) -> None:
    """Run `page` in the working directory up to its last shown output, and rewrite each output."""
    text, snippets = read_page(page), read_code_blocks(page)
    namespace: dict[str, Any] = {}
    while snippets[-1].output is None:
        snippets.pop()
    for block in snippets:
        output = run_block(block, namespace)
        if block.output is not None:
            prefix = f"{block.code}```\n\n```text\n"
            text = text.replace(prefix + block.output, prefix + output)
    save_page(page, text)

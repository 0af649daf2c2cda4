"""Extract and run the Python and shell code blocks of a page."""

import io
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium as gym

import logic_envs
from docs.generate.pages import make_anchor, read_page
from logic_envs.registration import ENTRY_POINTS
from logic_reward.cli import main

_BLOCK_PATTERN = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class CodeBlock:
    language: str
    code: str
    output: str | None
    """The content of the `text` block that immediately follows, if any."""

    @property
    def commands(self) -> list[list[str]]:
        """The argument list of each line that runs `logic-reward`."""
        lines = self.code.replace("\\\n", "").splitlines()
        return [shlex.split(line, comments=True) for line in lines if line[:13] == "logic-reward "]


def read_code_blocks(page: str) -> list[CodeBlock]:
    """Return the blocks of a page, or of one top-level section such as `docs/envs.md#maze`."""
    path, _, anchor = page.partition("#")
    text = read_page(path)
    if anchor:
        sections = re.split(r"^## ", text, flags=re.MULTILINE)
        (text,) = (part for part in sections if make_anchor(part.partition("\n")[0]) == anchor)
    return [CodeBlock(**match.groupdict()) for match in _BLOCK_PATTERN.finditer(text)]


def run_block(block: CodeBlock, namespace: dict[str, Any]) -> str:
    """Run Python or `logic-reward` commands in the working directory, and return their stdout."""
    with redirect_stdout(io.StringIO()) as output:
        if block.language == "python":
            exec(block.code, namespace)
        for arguments in block.commands:
            run_command(arguments)
    return output.getvalue()


def run_command(arguments: list[str]) -> None:
    """Run a command in this process, because a subprocess would spend seconds on imports."""
    if arguments[-2:-1] == [">"]:
        with Path(arguments[-1]).open("w", encoding="utf-8") as file, redirect_stdout(file):
            return run_command(arguments[:-2])
    try:
        main(arguments[1:])
    except SystemExit as error:
        if error.code:
            raise


@contextmanager
def register_example_env() -> Iterator[None]:
    """Register the env of add-an-env.md, with its package under the working directory."""
    code = {block.language: block.code for block in read_code_blocks("docs/add-an-env.md")}
    env_id, entry_point = re.findall(r'"(.*?)"', code["diff"])
    directory = Path("logic_envs", entry_point.split(".")[1]).resolve()
    directory.mkdir(parents=True)
    (directory / "__init__.py").touch()
    (directory / "env.py").write_text(code["python"], encoding="utf-8")
    with (
        patch.object(logic_envs, "__path__", [*logic_envs.__path__, str(directory.parent)]),
        patch.dict(ENTRY_POINTS, {env_id: entry_point}),
        patch.dict(gym.registry),
    ):
        logic_envs.register_envs()
        yield

"""Render a tree in the format that a file's suffix selects."""

import json
from collections.abc import Callable
from pathlib import Path

from logic_envs import Vocabulary
from logic_reward.data.tables.layout import Layout
from logic_reward.explain.program import format_logic_program
from logic_reward.explain.python_source import format_python_module
from logic_reward.rules.tree import Tree
from logic_reward.storage.trees import serialize_tree

_TEXT_RENDERERS: dict[str, Callable[[Tree], str]] = {
    "txt": lambda tree: f"{tree}\n",
    "json": lambda tree: json.dumps(serialize_tree(tree), indent=2) + "\n",
    "lp": format_logic_program,
}
_IMAGE_FORMATS = ("png", "svg")


def render_export(tree: Tree, path: Path, vocabulary: Vocabulary, layout: Layout | None) -> bytes:
    """Return the bytes of `tree` in the format of the suffix of `path`."""
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in _TEXT_RENDERERS:
        return _TEXT_RENDERERS[suffix](tree).encode()
    if suffix == "py":
        return format_python_module(tree, vocabulary, layout).encode()
    if suffix not in _IMAGE_FORMATS:
        known = ", ".join(f".{name}" for name in (*_TEXT_RENDERERS, "py", *_IMAGE_FORMATS))
        raise ValueError(f"Cannot export to {path}: the name must end in one of {known}.")
    # Import lazily, since matplotlib is slow to load.
    from logic_reward.explain.figure import render_image

    return render_image(tree, suffix)

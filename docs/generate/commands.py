"""Generate the command reference from the command-line parser."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from cyclopts import App, Argument

from docs.generate.pages import append_generated_text, format_table, make_anchor, save_page
from logic_reward.cli import app

PAGE = "docs/commands.md"
_DEFAULT_PATTERN = re.compile(r"\s*\[default: (.*)\]", re.DOTALL)
_PLACEHOLDERS = {int: "N", float: "X", Path: "PATH"}
_DEFAULT_GROUPS = ("Arguments", "Parameters")


def write_page() -> None:
    save_page(PAGE, render_page())


def render_page() -> str:
    subcommands = dict(iter_subcommands(app))
    rows = (
        [_format_link(f"`{name}`"), _get_summary(subcommand)]
        for name, subcommand in subcommands.items()
    )
    shared: dict[str, list[Argument]] = {}
    sections = [format_table(["Subcommand", "Description"], rows)]
    for name, subcommand in subcommands.items():
        own_arguments, groups = _group_arguments(subcommand)
        sections += _render_section(name, own_arguments, list(groups))
        shared |= groups
    for title, arguments in shared.items():
        sections += [f"## {title}", _render_arguments(arguments)]
    return append_generated_text(PAGE, sections)


def iter_subcommands(group: App, prefix: str = "") -> Iterator[tuple[str, App]]:
    """Yield each subcommand with its full name, such as `diagnoses fit`."""
    for name in group:
        if name.startswith("-"):
            continue
        if group[name].default_command:
            yield prefix + name, group[name]
        else:
            yield from iter_subcommands(group[name], f"{prefix}{name} ")


def _format_link(heading: str) -> str:
    return f"[{heading}](#{make_anchor(heading)})"


def _get_summary(subcommand: App) -> str:
    return subcommand.help.partition("\n\n")[0]


def _group_arguments(subcommand: App) -> tuple[list[Argument], dict[str, list[Argument]]]:
    """Return the subcommand's own arguments, and the shared argument groups by title."""
    groups = defaultdict(list)
    for argument in subcommand.assemble_argument_collection(parse_docstring=True):
        if argument.show:
            title = argument.parameter.group[0].name  # type: ignore[index]
            groups["" if title in _DEFAULT_GROUPS else title].append(argument)
    return groups.pop("", []), groups


def _render_section(name: str, own_arguments: list[Argument], groups: list[str]) -> Iterator[str]:
    tokens = [
        _format_usage(argument) if argument.required else f"[{argument.name}]"
        for argument in own_arguments
        if argument.required or argument.is_positional_only()
    ]
    options = ["[OPTIONS]"] if groups or len(tokens) < len(own_arguments) else []
    yield f"## {name}"
    yield f"`{' '.join(['logic-reward', name, *tokens, *options])}`"
    yield _render_arguments(own_arguments)
    if links := [_format_link(title.lower()) for title in groups]:
        yield f"It also takes the options for {' and '.join(links)}."


def _render_arguments(arguments: list[Argument]) -> str:
    rows = (
        [
            f"`{_format_usage(argument)}`",
            _format_default(argument),
            _DEFAULT_PATTERN.sub("", argument.parameter.help or ""),
        ]
        for argument in arguments
    )
    return format_table(["Argument", "Default", "Meaning"], rows)


def _format_usage(argument: Argument) -> str:
    if argument.is_positional_only():
        return argument.name
    if argument.is_flag():
        return argument.name
    value_type, *_ = get_args(argument.hint) or [argument.hint]
    if value_type is bool:
        return ", ".join(argument.names)
    choices = [*(argument.get_choices() or ())]
    # A union such as `int | Literal["auto"]` takes a value as well as its choices.
    if not choices or value_type in _PLACEHOLDERS:
        choices.insert(0, _PLACEHOLDERS.get(value_type, "TEXT"))
    value = "|".join(choices)
    return f"{argument.name} {value}{'...' if argument.parameter.consume_multiple else ''}"


def _format_default(argument: Argument) -> str:
    if argument.required:
        return "required"
    if match := _DEFAULT_PATTERN.search(argument.parameter.help or ""):
        return match[1]
    default = argument.field_info.default
    unset = any(default is sentinel for sentinel in (None, False, inspect.Parameter.empty))
    return "" if unset else str(default)

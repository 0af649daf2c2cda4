"""Generate the Python reference from signatures and docstrings, without importing the code."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import griffe
from griffe import DocstringSectionKind as Section
from griffe import ParameterKind

from docs.generate.pages import ROOT, append_generated_text, format_table, save_page

PAGE = "docs/api.md"
PACKAGES = ("logic_reward", "logic_envs")
# Other calls return these classes, so their constructors are not documented.
RETURN_TYPES = (
    "logic_reward.rules.tree.Tree",
    "logic_reward.rules.tree.Node",
    "logic_reward.rules.sizes.SizeTable",
    "logic_reward.rules.sizes.SizeRow",
    "logic_reward.rules.assessment.Assessment",
    "logic_reward.rules.reward_rules.RewardRules",
    "logic_reward.explain.episode.Explanation",
    "logic_reward.explain.episode.Step",
    "logic_reward.explain.outputs.OutputStep",
    "logic_reward.explain.outputs.OutputScore",
    "logic_reward.explain.episode.Appraisal",
    "logic_reward.api.evaluation.Score",
    "logic_reward.api.rule_policy.RulePolicy",
)
SUBMODULE_EXPORTS = (
    "logic_reward.data.example.example_log",
    "logic_reward.data.logs.FormatOptions",
    "logic_reward.data.clinical.sepsis_table",
    "logic_reward.data.clinical.icu_sepsis_table",
    "logic_reward.data.clinical.diagnoses.mimic_diagnoses",
    "logic_envs.wrappers.PredicateObservation",
    "logic_envs.core.animation.save_gif",
    "logic_envs.core.play.play",
    "logic_envs.core.soft.soft_expert",
    "logic_envs.core.task.Task",
    "logic_envs.blocks_world.pddl.read_problem",
    "logic_envs.blocks_world.pddl.read_demonstrations",
    "logic_envs.blocks_world.pddl.solve",
)
_HIDDEN_CONSTRUCTORS = {
    "Model",
    "EnvModel",
    "TableModel",
    "PlanningModel",
    "DiagnosisModel",
    "PQRRewardNet",
} | {path.rpartition(".")[2] for path in RETURN_TYPES}
_WIDTH = 100
_VARIADIC_PREFIXES = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}


def write_page() -> None:
    save_page(PAGE, render_page())


def render_page() -> str:
    loader = griffe.GriffeLoader(search_paths=[ROOT], docstring_parser="google")
    packages = [loader.load(name) for name in PACKAGES]
    sections: dict[str, Sequence[str]] = {
        package.name: _list_exports(package) for package in packages
    }
    sections |= {"Return types": RETURN_TYPES, "In submodules": SUBMODULE_EXPORTS}
    paragraphs, written = [], set()
    for title, paths in sections.items():
        paragraphs.append(f"## {title}")
        for path in paths:
            entry = loader.modules_collection[path]
            if entry.canonical_path not in written:
                paragraphs += _render_entry(path, entry)
                written.add(entry.canonical_path)
    return append_generated_text(PAGE, paragraphs)


def _list_exports(package: Any) -> list[str]:
    """Return the paths of the exported functions, followed by the exported classes."""
    names = sorted(package.exports, key=lambda name: package[name].is_class)
    return [f"{package.name}.{name}" for name in names]


def _render_entry(path: str, entry: Any) -> Iterator[str]:
    yield f"### {entry.name}"
    has_signature = bool(entry.parameters) and entry.name not in _HIDDEN_CONSTRUCTORS
    if has_signature:
        signature = _format_signature(path, _format_parameters(entry), _format_return_type(entry))
        yield f"```\n{signature}\n```"
    yield from _iter_paragraphs(entry)
    if has_signature:
        yield format_table(
            ["Argument", "Meaning"], _get_descriptions(entry, Section.parameters).items()
        )
    if entry.is_class:
        if entry.bases:
            yield f"A subclass of {' and '.join(f'`{base}`' for base in entry.bases)}."
        yield format_table(["Member", "Meaning"], _iter_members(entry))


def _iter_members(entry: Any) -> Iterator[tuple[str, str]]:
    """Yield the documented public members, and every field and property of a dataclass."""
    descriptions = _get_descriptions(entry, Section.attributes)
    # The members of its subclasses are listed under `Model`.
    members = {} if "Model" in map(str, entry.bases) else entry.all_members
    for name, member in members.items():
        if name.startswith("_"):
            continue
        description = " ".join(_iter_paragraphs(member)) or descriptions.get(f"`{name}`", "")
        if member.is_function and description:
            arguments = _get_descriptions(member, Section.parameters).items()
            description += "".join(f"<br>{argument}: {text}" for argument, text in arguments)
            yield (
                f"`{name}({', '.join(_format_parameters(member))}){_format_return_type(member)}`",
                description,
            )
        elif member.is_attribute and (description or "dataclass" in entry.labels):
            yield (
                f"`{name}: {member.annotation}`" if member.annotation else f"`{name}`",
                description,
            )


def _format_parameters(entry: Any) -> list[str]:
    parameters: list[str] = []
    for argument in entry.parameters:
        if argument.kind is ParameterKind.keyword_only and not any(
            parameter[0] == "*" for parameter in parameters
        ):
            parameters.append("*")
        if argument.kind in _VARIADIC_PREFIXES:
            parameters.append(
                f"{_VARIADIC_PREFIXES[argument.kind]}{argument.name}: {argument.annotation}"
            )
        elif argument.name not in ("self", "cls"):
            default = f" = {_resolve_default(argument.default, entry)}" if argument.default else ""
            parameters.append(f"{argument.name}: {argument.annotation}{default}")
    return parameters


def _resolve_default(default: Any, entry: Any) -> Any:
    """Resolve a default that is a named constant to its value."""
    if isinstance(default, griffe.ExprName) and default.name.isupper():
        return entry.modules_collection[default.canonical_path].value
    return default


def _format_return_type(entry: Any) -> str:
    return f" -> {entry.returns}" if entry.is_function else ""


def _format_signature(name: str, parameters: list[str], return_type: str) -> str:
    line = f"{name}({', '.join(parameters)}){return_type}"
    if len(line) <= _WIDTH:
        return line
    # Non-breaking spaces restrict line breaks to the gaps between parameters.
    joined = ", ".join(parameter.replace(" ", "\N{NBSP}") for parameter in parameters)
    filled = textwrap.indent(textwrap.fill(joined, _WIDTH - 4), "    ")
    return f"{name}(\n{filled}\n){return_type}".replace("\N{NBSP}", " ")


def _parse_docstring(entry: Any) -> list[Any]:
    return entry.docstring.parse(warnings=False) if entry.docstring else []


def _iter_paragraphs(entry: Any) -> Iterator[str]:
    for section in _parse_docstring(entry):
        if section.kind is Section.text:
            yield section.value
        elif section.kind is Section.raises:
            yield from (f"Raises `{item.annotation}`: {item.description}" for item in section.value)
        elif section.kind is Section.returns:
            yield from (f"Returns: {item.description}" for item in section.value)


def _get_descriptions(entry: Any, kind: Section) -> dict[str, str]:
    items = (
        item
        for section in _parse_docstring(entry)
        if section.kind is kind
        for item in section.value
    )
    return {f"`{item.name}`": item.description for item in items}

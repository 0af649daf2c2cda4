"""Convert rules to DataFrames, and to HTML for notebooks. All names and values are escaped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

from logic_reward.rules.assessment import Assessment
from logic_reward.rules.node import Node
from logic_reward.rules.text import formatting
from logic_reward.rules.text.outline import Branch, Heading, TreeView, build_outline

if TYPE_CHECKING:
    import pandas as pd

_COLUMN_TYPES = {
    "rule": str,
    "action": str,
    "conditions": object,
    "term": object,
    "weight": float,
    "other_weights": object,
    "head": object,
    "parent": "Int64",
    "share": float,
}
_SUPPORT_TYPES = {"decisions": "Int64", "followed": "Int64", "rate": float, "importance": float}
# MathJax would otherwise typeset the text between two dollar signs in column names.
_CONTAINER = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


def build_rule_frame(tree: TreeView) -> pd.DataFrame:
    """Return a row for each node of `tree`. Only a log's rules have the columns of `Support`."""
    import pandas as pd  # The import is slow, and `show` does not need it.

    support_types = _SUPPORT_TYPES if tree.from_log else {}
    rows = [
        (
            formatting.format_rule(node.rule),
            str(node.rule.action),
            tuple(str(literal) for literal in node.rule.literals if not literal.atom.numeric),
            node.rule.per_unit and str(node.rule.per_unit),
            node.weight,
            dict(node.other_weights),
            node.effect and str(node.effect.head),
            node.parent,
            node.share,
            *(getattr(node.support, name, None) for name in support_types),
        )
        for node in tree.nodes
    ]
    types = _COLUMN_TYPES | support_types
    return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)


def format_tree_html(tree: TreeView) -> str:
    """Format `tree` as a table of rules, followed by its intercepts and definitions."""
    rows = "".join(row for branch in build_outline(tree) for row in _iter_rows(branch, 0))
    header = _format_row("th", ["rule", "weight", "evidence"])
    table = f"<table><thead>{header}</thead><tbody>{rows}</tbody></table>" if rows else ""
    notes = [*formatting.format_footer(tree), *formatting.describe_outputs(tree)]
    return _CONTAINER.format(table + _format_paragraph(notes))


def format_model_html(
    strategies: Sequence[tuple[float, TreeView]], assessment: Assessment | None, notes: list[str]
) -> str:
    """Format each (prior, tree) pair, the fit and then the sentences `notes`."""
    parts = []
    for index, (prior, tree) in enumerate(strategies):
        if len(strategies) > 1:
            parts.append(f"<h4>Strategy {index}: {prior:.0%} of episodes</h4>")
        parts.append(format_tree_html(tree))
    if assessment:
        caption = f"Fit on {assessment.source} ({assessment.decisions:,} decisions)"
        parts.append(format_frame_html(assessment.to_frame(), caption))
    return _CONTAINER.format("".join(parts) + _format_paragraph(notes))


def format_frame_html(frame: pd.DataFrame, caption: str) -> str:
    table = frame.to_html(border=0, na_rep="", float_format="{:.4g}".format)
    return _CONTAINER.format(_format_paragraph([caption]) + table)


def _iter_rows(branch: Branch, depth: int) -> Iterator[str]:
    if isinstance(content := branch.content, Heading):
        cells = [f"<b>{escape(formatting.format_heading(content))}</b>", "", ""]
    else:
        weights = formatting.format_number(content.weight) + formatting.format_other_weights(
            content
        )
        evidence = "<br>".join(map(escape, _describe_evidence(content)))
        rule = escape(formatting.format_node(content))
        cells = [rule, escape(weights), f"<small>{evidence}</small>"]
    yield _format_row("td", [f'<div style="margin-left:{depth}em">{cells[0]}</div>', *cells[1:]])
    for child in branch.children:
        yield from _iter_rows(child, depth + 1)


def _describe_evidence(node: Node) -> Iterator[str]:
    yield from formatting.describe_support(node)
    if node.share and not node.support:
        yield f"{node.share:.0%} of steps"
    if node.effect and not node.support:
        yield formatting.format_effect(node.effect)


def _format_row(tag: str, cells: Iterable[str]) -> str:
    tags = (f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells)
    return f"<tr>{''.join(tags)}</tr>"


def _format_paragraph(lines: Sequence[str]) -> str:
    return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""

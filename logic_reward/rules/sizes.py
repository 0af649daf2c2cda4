"""The table of tree size against held-out loss."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from itertools import zip_longest

from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.rule import Rule
from logic_reward.rules.text.formatting import (
    describe_constant_columns,
    format_other_weights,
    format_rule,
)
from logic_reward.rules.tree import Tree


@dataclass(frozen=True)
class Evidence:
    """The statistics of one rule on the demonstrations."""

    precision: float
    """Among the decisions where it fires for a legal action, the share that took such an action."""
    recall: float
    """Among the decisions that took its action schema, the share for which it fires."""
    stability: float
    """The share of the search's reruns, each without one fold, that found an equivalent rule."""


@dataclass(frozen=True)
class SizeRow:
    """The best tree of one size, with the evidence for each of its rules in order."""

    tree: Tree
    """The tree that `Model.with_size` selects."""
    held_out_loss: float | None
    """The loss in nats per step on held-out episodes, or None if none were held out.

    For a log, it is cross-validated or, with several strategies, the loss of the whole mixture.
    """
    evidence: tuple[Evidence, ...]
    """Each rule's `precision`, `recall` and `stability`. Linear rules have none."""


@dataclass(frozen=True, repr=False)
class SizeTable:
    """The best tree of each size, with its held-out fit. `table[n]` is the row with n rules."""

    rows: tuple[SizeRow, ...] = ()
    """The rows in ascending order of size."""
    chosen: int | None = None
    """The size of the selected row, or None if the rules have been edited."""

    def __iter__(self) -> Iterator[SizeRow]:
        return iter(self.rows)

    def __getitem__(self, size: int) -> SizeRow:
        rows = {len(row.tree): row for row in self.rows}
        if size not in rows:
            raise ValueError(f"No tree of {size!r} rules was kept. The sizes are: {list(rows)}.")
        return rows[size]

    def mapped(self, change: Callable[[Tree], Tree]) -> SizeTable:
        """Return the table with `change`, which must preserve rule order, applied to trees."""
        return replace(self, rows=tuple(replace(row, tree=change(row.tree)) for row in self.rows))

    def __repr__(self) -> str:
        lines = ["  rules  held-out loss  precision  recall  stability  weight  rule"]
        for row in self.rows:
            loss = "-" if row.held_out_loss is None else f"{row.held_out_loss:.3f}"
            start = f"{'*' if len(row.tree) == self.chosen else ' '} {len(row.tree):>5}  {loss:>13}"
            first, *others = _format_rule_lines(row) or [""]
            lines += [start + first, *(" " * len(start) + line for line in others)]
        definitions = dict.fromkeys(
            definition for row in self.rows for definition in row.tree.definitions
        )
        return "\n".join([*lines, *(f"where {definition}" for definition in definitions)])


def collect_evidence(table: SizeTable) -> dict[Rule, Evidence]:
    """Return the evidence for each rule of any size. That of the selected size has priority."""
    rows = sorted(table, key=lambda row: len(row.tree) == table.chosen)
    return {
        rule: evidence
        for row in rows
        for rule, evidence in zip(row.tree.rules, row.evidence, strict=False)
    }


def _format_rule_lines(row: SizeRow) -> list[str]:
    def format_evidence(evidence: Evidence | None) -> str:
        rates: list[float | None] = [*astuple(evidence)] if evidence else [None] * 3
        if isinstance(row.tree.distribution, Gaussian):
            rates[:2] = None, None  # A continuous action is not chosen.
        cells = ("-" if rate is None else f"{rate:.0%}" for rate in rates)
        return "  {:>9}  {:>6}  {:>9}".format(*cells)

    return [
        f"{format_evidence(evidence)}  {node.weight:>6g}  {format_rule(node.rule)}"
        + format_other_weights(node)
        + "".join(f"   # {caveat}" for caveat in describe_constant_columns(node))
        for node, evidence in zip_longest(row.tree, row.evidence)
    ]

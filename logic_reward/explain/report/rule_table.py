"""Number a tree's rules for the report, and collect the definitions of its predicates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from logic_envs import Vocabulary
from logic_reward.data.tables.decisions import find_input_columns
from logic_reward.data.tables.layout import Layout
from logic_reward.explain.report.formatting import format_condition, get_rate_formatter
from logic_reward.explain.report.terms import Term, read_term, read_threshold
from logic_reward.rules.predicates.definitions import expand_expression, get_expression
from logic_reward.rules.rule import Rule
from logic_reward.rules.sizes import Evidence, SizeTable, collect_evidence
from logic_reward.rules.text.outline import Branch, Heading, build_outline
from logic_reward.rules.tree import Node, Tree

_DEFINED_AS = " := "
_MAIN_RULE_COUNT = 3


@dataclass(frozen=True)
class RuleRow:
    """One rule with its statistics."""

    number: int
    node: Node
    conditions: tuple[str, ...]
    """The formatted boolean conditions, without the numeric feature of a per-unit rule."""
    term: Term | None
    """The rule's term, if it reads columns."""
    threshold: Term | None
    """The rule's activation as a step function, if it is one threshold."""
    evidence: Evidence | None
    """The rule's evidence, or None if the rule was added by editing."""
    importance: float | None
    """The rule's share of the sum of `Support.importance` in its tree, if that was measured."""
    raises_level: bool
    """Whether the rule's weight is higher for the last action than for the first."""

    @property
    def is_confirmed(self) -> bool:
        """Whether the log's comparison, if there is one, has the sign of the rule's weight."""
        if not (support := self.node.support):
            return True
        rate, control_rate = support.rate, support.elsewhere
        if support.matched:
            rate, control_rate = support.matched.rate, support.matched.control_rate
        format_rate = get_rate_formatter(support)
        return (
            control_rate is not None
            and self.node.weight * (rate - control_rate) > 0
            and format_rate(rate) != format_rate(control_rate)
        )

    def describe_direction(self, weight: float) -> str:
        """Describe the effect of `weight`. Only a confirmed rule makes its action likelier."""
        if not weight:
            return "scores the same"
        if self.is_confirmed:
            return "is likelier" if weight > 0 else "is less likely"
        return "scores higher" if weight > 0 else "scores lower"


@dataclass(frozen=True)
class RuleTable:
    """The rules of one strategy, or the reward rules."""

    prior: float
    tree: Tree
    sizes: SizeTable
    entries: dict[Rule, RuleRow]
    """The rows, in the order in which the tree is drawn."""

    @property
    def main_entries(self) -> list[RuleRow]:
        """The rows of highest importance or, if that was not measured, of highest share."""
        rows = sorted(
            self.entries.values(), key=lambda row: (-(row.importance or 0), -row.node.share)
        )
        return rows[:_MAIN_RULE_COUNT]


def build_rule_table(
    prior: float, tree: Tree, sizes: SizeTable, vocabulary: Vocabulary
) -> RuleTable:
    evidence = collect_evidence(sizes)
    importances = {node.rule: node.support.importance for node in tree if node.support}
    total = sum(filter(None, importances.values())) or 1
    first, last = tree.actions[0], tree.actions[-1]
    entries = {
        node.rule: RuleRow(
            number,
            node,
            tuple(
                format_condition(literal, vocabulary)
                for literal in node.rule.literals
                if not literal.atom.numeric
            ),
            read_term(node, vocabulary),
            read_threshold(node, vocabulary),
            evidence.get(node.rule),
            (importance := importances.get(node.rule)) and importance / total,
            node.weights.get(last, 0) > node.weights.get(first, 0),
        )
        for number, node in enumerate(_iter_nodes(build_outline(tree)), start=1)
    }
    return RuleTable(prior, tree, sizes, entries)


def build_glossary(
    trees: Sequence[Tree], vocabulary: Vocabulary, layout: Layout | None
) -> dict[str, str]:
    """Return the definitions that `trees` use, and describe derived columns and predicates."""
    definitions = (
        definition.partition(_DEFINED_AS) for tree in trees for definition in tree.definitions
    )
    mentioned = {name for tree in trees for name in (*tree.predicates, tree.goal)}
    used = [predicate for name, predicate in vocabulary.predicates.items() if name in mentioned]
    for expression in filter(None, map(get_expression, used)):
        mentioned |= {
            part.name for part in expand_expression(expression, vocabulary).iter_subexpressions()
        }
    described = {
        name if layout else str(predicate): predicate.doc
        for name, predicate in vocabulary.predicates.items()
        if name in mentioned and predicate.doc and _DEFINED_AS not in predicate.doc
    }
    if layout:
        columns = find_input_columns((predicate.name for predicate in used), vocabulary)
        derived = (name for name in columns if name in layout.derived)
        described |= {name: layout.derived[name].describe() for name in derived}
    return {term: meaning for term, _, meaning in definitions} | described


def _iter_nodes(branches: Iterable[Branch]) -> Iterator[Node]:
    for branch in branches:
        if not isinstance(branch.content, Heading):
            yield branch.content
        yield from _iter_nodes(branch.children)

"""Parse the printed, and possibly edited, form of a tree."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any

from logic_envs import Vocabulary
from logic_envs.core.options import check_count
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.limits import (
    MAX_LINE_LENGTH,
    MAX_LINES,
    MAX_MAGNITUDE,
    MAX_TEXT_LENGTH,
    MAX_TREE_RULES,
)
from logic_reward.rules.predicates.definitions import list_definitions
from logic_reward.rules.predicates.history import STAGES
from logic_reward.rules.rule import Rule
from logic_reward.rules.text.formatting import (
    NO_RULES,
    NUMBER,
    format_head,
    format_heading,
    format_name,
)
from logic_reward.rules.text.grammar import locate_token, parse_span
from logic_reward.rules.text.lexicon import Lexicon, normalize_spelling
from logic_reward.rules.text.outline import Heading, list_children
from logic_reward.rules.text.spans import RuleSyntaxError, Span, split_lines
from logic_reward.rules.tree import Node, Tree

# An odds ratio of e^100 already dominates any other rule, and much larger ones overflow.
MAX_WEIGHT = 100


@dataclass(frozen=True)
class _RuleLine:
    """The parts of `head ← action, conditions weight N`. Only the action is required."""

    head: Span | None
    phrases: list[Span]
    weight: Span | None
    remainder: Span | None
    """Any text after the weight, other than the printed statistics."""
    other_weights: list[Span]
    """The action names and weights that follow `also`, in turn."""
    is_continued: bool
    """Whether the line ends with a comma, so that the rule continues on the next line."""

    @classmethod
    def from_syntax(cls, syntax: Any, line: Span) -> _RuleLine:
        head, body, weight, suffix = syntax.children
        other_weights = [locate_token(token, line) for token in getattr(suffix, "children", ())]
        tokens = head, weight, None if other_weights else suffix
        head, weight, remainder = (token and locate_token(token, line) for token in tokens)
        *phrases, trailing_comma = body.children
        spans = [locate_token(token, line) for token in phrases[::2]]
        if trailing_comma and weight:
            raise locate_token(trailing_comma, line).create_error("expected a condition after `,`.")
        return cls(head, spans, weight, remainder, other_weights, bool(trailing_comma))


def parse_tree(text: str, vocabulary: Vocabulary, original: Tree) -> tuple[Tree, Vocabulary]:
    """Return the tree in `text`, and `vocabulary` with any new thresholds, forms and categories.

    Rules, weights and intercepts come from the text. Heads, branches and shares are measurements,
    so a rule keeps those of the original if it is unchanged, and otherwise has none.

    Raises:
        RuleSyntaxError: With the line and column.
    """
    parser = _TreeParser(
        Lexicon(vocabulary, new_thresholds=True, new_categories=original.from_log), original
    )
    for statement in iter_statements(text):
        parser.read_statement(*statement)
    if not parser.nodes and not parser.intercepts:
        raise RuleSyntaxError("there is no rule here, and no line of intercepts.", 1, 1)
    intercepts = tuple((dict(original.intercepts) | parser.intercepts).items())
    nodes = tuple(_merge_nodes(original, parser.nodes))
    if parser.nodes.keys() != set(original.rules):
        nodes = tuple(map(_remove_matched_comparison, nodes))
    tree = replace(original, nodes=nodes, intercepts=intercepts)
    parser.check_magnitudes()
    definitions = list_definitions(tree.predicates, parser.lexicon.vocabulary)
    return replace(tree, definitions=definitions), parser.lexicon.vocabulary


def add_thresholds(text: str, vocabulary: Vocabulary) -> Vocabulary:
    """Return `vocabulary` with any new thresholds and linear forms that the rules in `text` use."""
    lexicon = Lexicon(vocabulary, new_thresholds=True)
    _parse_rule_lines(text, lexicon)
    return lexicon.vocabulary


def parse_rules(text: str, vocabulary: Vocabulary) -> tuple[Rule, ...]:
    """Parse one rule per line. Any branch, head or weight in a line is ignored."""
    return _parse_rule_lines(text, Lexicon(vocabulary))


def _parse_rule_lines(text: str, lexicon: Lexicon) -> tuple[Rule, ...]:
    rules = []
    for line, kind, parts in iter_statements(text):
        if kind != "rule":
            raise line.create_error(f"expected a rule, found `{line.text}`.")
        rules.append(lexicon.parse_rule(parts.phrases))
    return tuple(rules)


def iter_statements(text: str) -> Iterator[tuple[Span, str, Any]]:
    """Yield each statement's last line, its kind, and its `_RuleLine` or else its syntax tree."""
    pending: _RuleLine | None = None
    for line in _split_checked_lines(text):
        kind, syntax = _parse_line(line)
        if kind == "rule":
            syntax = _RuleLine.from_syntax(syntax, line)
        if pending and kind != "blank":
            if kind != "rule" or syntax.head:
                break
            pending.phrases.extend(syntax.phrases)
            syntax, pending = replace(syntax, head=pending.head, phrases=pending.phrases), None
        if kind == "rule" and syntax.is_continued:
            pending = syntax
        elif kind != "blank":
            yield line, kind, syntax
    if pending:
        last = pending.phrases[-1]
        raise last.get_slice(len(last.text)).create_error("expected a condition after `,`.")


def _parse_line(line: Span) -> tuple[str, Any]:
    """Return the kind of `line` (rule, intercepts, definition or blank) and its syntax tree."""
    syntax: Any = parse_span(line, "tree_line")
    if syntax.data == "tree_line":
        (syntax,) = syntax.children
    return syntax.data, syntax


def _split_checked_lines(text: str) -> list[Span]:
    check_count("characters in the rules", len(text), MAX_TEXT_LENGTH)
    lines = list(islice(split_lines(text), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise lines[-1].create_error(f"the limit is {MAX_LINES:,} lines.")
    if long := next((line for line in lines if len(line.text) > MAX_LINE_LENGTH), None):
        raise long.create_error(f"the limit is {MAX_LINE_LENGTH:,} characters in a line.")
    return lines


@dataclass
class _TreeParser:
    lexicon: Lexicon
    original: Tree
    nodes: dict[Rule, Node] = field(default_factory=dict)
    intercepts: dict[str, float] = field(default_factory=dict)
    numbers: list[Span] = field(default_factory=list)

    def read_statement(self, line: Span, kind: str, syntax: Any) -> None:
        if kind == "definition":
            _check_definition(locate_token(syntax.children[0], line), self._definitions)
        elif kind == "intercepts":
            spans = [locate_token(token, line) for token in syntax.children]
            for name, value in zip(spans[::2], spans[1::2], strict=True):
                self._read_intercept(name, value)
        elif not self._is_heading(syntax, line):
            self._read_rule(syntax)

    def check_magnitudes(self) -> None:
        """Limit the weights to `MAX_WEIGHT`, unless some are in the data's units."""
        has_units = isinstance(self.original.distribution, Gaussian) or any(
            rule.per_unit for rule in self.nodes
        )
        limit = MAX_MAGNITUDE if has_units else MAX_WEIGHT
        for span in self.numbers:
            if abs(float(span.text)) > limit:
                raise span.create_error(f"{span.text} is not between -{limit:g} and {limit:g}.")

    @cached_property
    def _definitions(self) -> dict[str, str]:
        """The vocabulary's definitions, by the normalised name that they define."""
        definitions = list_definitions(self.lexicon.vocabulary.predicates, self.lexicon.vocabulary)
        return {
            normalize_spelling(definition.partition(":=")[0]): definition
            for definition in definitions
        }

    @cached_property
    def _log_headings(self) -> set[str]:
        actions = self.original.actions if self.original.from_log else []
        return {
            format_heading(Heading(name, stage)) for name in actions for stage in (None, *STAGES)
        }

    def _is_heading(self, parts: _RuleLine, line: Span) -> bool:
        content, *conditions = parts.phrases
        if parts.head or conditions or parts.weight:
            return False
        if content.text == NO_RULES or content.text in self._log_headings:
            return True
        goal = self.original.goal
        is_root = (
            content.text == format_name(goal) if goal else content in self.lexicon.action_names
        )
        return is_root and content.column == line.column

    def _read_rule(self, parts: _RuleLine) -> None:
        head, action, last = parts.head, parts.phrases[0], parts.phrases[-1]
        if len(self.nodes) == MAX_TREE_RULES:
            raise (head or action).create_error(f"the limit is {MAX_TREE_RULES:,} rules.")
        rule = self.lexicon.parse_rule(parts.phrases)
        if parts.weight is None:
            raise last.get_slice(len(last.text)).create_error(
                "expected a weight, such as `weight 5`."
            )
        if rule in self.nodes:
            raise action.create_error(
                "this rule is already in the tree. Load one strategy at a time."
            )
        effect = next((node.effect for node in self.original if node.rule == rule), None)
        if (
            head
            and effect
            and normalize_spelling(head.text) != normalize_spelling(format_head(effect.head))
        ):
            raise head.create_error(
                f"heads are measured, and this rule's is `{format_head(effect.head)}`."
            )
        weight, other_weights = (
            self._read_weight(parts.weight),
            self._read_other_weights(parts, rule),
        )
        self.nodes[rule] = Node(rule, weight, other_weights=other_weights)
        if remainder := parts.remainder:
            raise remainder.create_error(
                f"`{remainder.text}` follows the weight. Conditions go before it."
            )

    def _read_other_weights(self, parts: _RuleLine, rule: Rule) -> tuple[tuple[str, float], ...]:
        weights: dict[str, float] = {}
        for name, value in zip(parts.other_weights[::2], parts.other_weights[1::2], strict=True):
            action = self.lexicon.action_names[name]
            if not self.original.from_log or rule.action.arguments:
                raise name.create_error("`also` applies only to a table's named actions.")
            if action in (rule.action.name, *weights):
                raise name.create_error(f"`{action}` already has a weight in this rule.")
            weights[action] = self._read_weight(value)
        return tuple(weights.items())

    def _read_intercept(self, name: Span, value: Span) -> None:
        action = self.lexicon.action_names[name]
        if action in self.intercepts:
            raise name.create_error(f"`{action}` already has an intercept.")
        self.intercepts[action] = self._read_weight(value)

    def _read_weight(self, span: Span) -> float:
        if not re.fullmatch(NUMBER, span.text):
            raise span.create_error(f"expected a number such as 2.5, found `{span.text}`.")
        self.numbers.append(span)
        return float(span.text)


def _check_definition(span: Span, known: Mapping[str, str]) -> None:
    name = span.text.partition(":=")[0].strip()
    if (definition := known.get(normalize_spelling(name))) is None:
        raise span.create_error(
            f"the model defines no `{name}`, and predicates cannot be defined here."
        )
    if normalize_spelling(span.text) != normalize_spelling(definition):
        same = [actual == expected for actual, expected in zip_longest(span.text, definition)]
        raise span.get_slice(same.index(False)).create_error(
            f"definitions cannot be edited, and the model's is `{definition}`."
        )


def _remove_matched_comparison(node: Node) -> Node:
    """Drop the one statistic of a rule that depends on the tree's other rules."""
    return replace(node, support=node.support and replace(node.support, matched=None))


def _merge_nodes(original: Tree, parsed: Mapping[Rule, Node]) -> Iterator[Node]:
    """Yield the retained nodes of `original` in pre-order, followed by the new rules."""
    kept = [index for index, node in enumerate(original) if node.rule in parsed]

    def list_subtree(index: int) -> list[int]:
        children = (child for child in list_children(original, index) if child in kept)
        return [index, *(descendant for child in children for descendant in list_subtree(child))]

    order = [
        descendant
        for top in kept
        if original.nodes[top].parent not in kept
        for descendant in list_subtree(top)
    ]
    for node in (original.nodes[index] for index in order):
        edited = parsed[node.rule]
        if node.parent is None or node.parent in kept:
            parent = None if node.parent is None else order.index(node.parent)
            yield replace(
                node, weight=edited.weight, other_weights=edited.other_weights, parent=parent
            )
        else:
            yield replace(edited, share=node.share)
    yield from (node for rule, node in parsed.items() if rule not in original.rules)

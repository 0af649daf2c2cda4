"""Export a tree as a Python module that needs only the standard library.

A name from the data appears only as a string literal, in a comment with its control characters
escaped, or reduced to the letters and digits of a variable.
"""

from __future__ import annotations

import builtins
import keyword
import math
import re
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, repeat

import jinja2

from logic_envs import Vocabulary
from logic_reward.data.tables.derivation import Derivation
from logic_reward.data.tables.layout import Layout
from logic_reward.explain.derived_source import HELPER_NAMES, compile_column
from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian
from logic_reward.rules.predicates.columns import CHANGE, COMPARISONS, Column, ColumnTest
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.predicates.conditions import Condition
from logic_reward.rules.predicates.history import PREVIOUS, TAKEN
from logic_reward.rules.predicates.linear import LinearCondition, LinearForm, LinearTerm
from logic_reward.rules.predicates.temporal import Temporal, check_memoryless
from logic_reward.rules.rule import Literal
from logic_reward.rules.text.formatting import format_number, format_rule
from logic_reward.rules.tree import Node, Tree

_RESERVED = {
    *keyword.kwlist,
    *dir(builtins),
    *HELPER_NAMES,
    *("math", "scores", "observation", "row", "earlier_rows", "clip_term", "read_entry"),
    *("read_number", "read_change", "is_missing", "has_label", "earlier", "alternatives"),
}


def format_python_module(tree: Tree, vocabulary: Vocabulary, layout: Layout | None) -> str:
    """Return source code that defines `compute_scores` and `select_action`.

    Raises:
        ValueError: If an action or a predicate of `tree` is implemented in code.
    """
    if not tree.hinge:
        raise ValueError("A tree fitted with hinge=False cannot be exported to Python.")
    choices = layout and layout.choice_format
    for schema in () if choices else vocabulary.schemas:
        if schema.arity or schema.legal or schema.start is not None:
            raise _make_export_error(f"the action `{schema}`")
    compiler = _RuleCompiler(tree, vocabulary, layout)
    statements = [line for node in tree for line in compiler.compile_node(node)]
    labels = choices.labels if choices else tree.actions
    values = (layout and layout.action_values) or ()
    return _load_template().render(
        layout=layout,
        choices=choices,
        attributes={
            name: columns
            for name, columns in (choices.attributes.items() if choices else ())
            if any(repr(name) in expression for expression in compiler.variables)
        },
        has_derived_columns=bool(compiler.derivations),
        has_numeric_time=not any(
            item.unit or item.kind in ("hour", "weekday") for item in compiler.derivations
        ),
        outputs=[
            name if value is None else value
            for name, value in zip(labels, chain(values, repeat(None)), strict=False)
        ],
        variables=compiler.variables,
        intercepts=[float(value) for _, value in tree.intercepts],
        statements=statements,
        selection=_compile_selection(tree),
    )


@dataclass
class _RuleCompiler:
    tree: Tree
    vocabulary: Vocabulary
    layout: Layout | None
    derivations: list[Derivation] = field(default_factory=list)
    """The derived columns that the rules read."""
    variables: dict[str, str] = field(default_factory=dict)
    """Maps each expression that reads the input to the variable that holds its value."""
    definitions: dict[str, str] = field(default_factory=dict)
    """Maps the name of each user-defined predicate to its variable."""

    def compile_node(self, node: Node) -> list[str]:
        """Return a comment and the statements that add the weights of `node` to the scores."""
        rule = node.rule
        conditions = [
            self._compile_literal(item) for item in rule.literals if not item.atom.numeric
        ]
        factor = f" * {self._compile_predicate(rule.per_unit.name)}" if rule.per_unit else ""
        lines = [
            f"scores[{self.tree.actions.index(name)}] += {format_number(weight)}{factor}"
            for name, weight in node.weights.items()
        ]
        if conditions:
            lines = [f"if {' and '.join(conditions)}:", *(f"    {line}" for line in lines)]
        # The prefix keeps a name such as `type: x` from reading as a directive.
        return [f"# Rule: {format_rule(rule)}", *lines]

    def _compile_literal(self, literal: Literal) -> str:
        expression = self._compile_predicate(literal.atom.name)
        return expression if literal.positive else f"not ({expression})"

    def _compile_predicate(self, name: str) -> str:
        match label := self.vocabulary.predicates[name].label:
            case ColumnTest():
                return self._compile_test(label)
            case Condition():
                if name not in self.definitions:
                    expression = self._compile_condition(label)
                    self.definitions[name] = self._define_variable(name, expression)
                return self.definitions[name]
            case ColumnComparison(left, operator, right):
                symbol = {"=": "==", "<": "<", ">": ">"}[operator]
                return f"{self._read_float(left)} {symbol} {self._read_float(right)}"
            case LinearCondition():
                form, kind, threshold = label.to_comparison()
                return _compile_comparison(self._compile_form(form), kind, threshold)
            case LinearTerm(form, low, high):
                bounds = (
                    f", {side}={format_number(bound)}"
                    for side, bound in (("low", low), ("high", high))
                    if math.isfinite(bound)
                )
                return f"clip_term({self._compile_form(form)}{''.join(bounds)})"
            case Temporal():
                check_memoryless(self.vocabulary, "The Python export")
        raise _make_export_error(f"the predicate `{name}`")

    def _compile_condition(self, part: Condition | ColumnTest | str) -> str:
        if isinstance(part, str):
            return self._compile_predicate(part)
        if isinstance(part, ColumnTest):
            return self._compile_test(part)
        operands = [self._compile_condition(operand) for operand in part.parts]
        if part.operator == "not":
            return f"not ({operands[0]})"
        return "(" + {"and": " and ", "or": " or "}[part.operator].join(operands) + ")"

    def _compile_form(self, form: LinearForm) -> str:
        return form.format_sum(self._read_float)

    def _compile_test(self, test: ColumnTest) -> str:
        column = test.column
        if self.layout and column.keys[1:] == (TAKEN,):
            earlier, label = f"earlier[{column.keys[0]!r}]", self.tree.actions[column.index]
            return f"any(has_label({earlier}, {label!r}) for earlier in earlier_rows)"
        match test.kind:
            case "missing":
                return f"is_missing({self._read_value(column)})"
            case "equals" if isinstance(test.value, str):
                return f"has_label({self._read_value(column)}, {test.value!r})"
            case "equals":
                return f"{self._read_float(column)} == {format_number(test.value)}"
            case "amount":
                return f"clip_term({self._read_float(column)})"
            case "flag":
                return f"{self._read_float(column)} >= 1"
            case "rising" | "falling":
                return f"{self._read_float(column)} {'>' if test.kind == 'rising' else '<'} 0"
        # NumPy compares a float32 entry with a threshold in float32, and so must the export.
        value = self._read_float(column) if self.layout else self._read_value(column, "_entry")
        return _compile_comparison(value, test.kind, test.value)

    def _read_value(self, column: Column, suffix: str = "_value") -> str:
        """Return the variable for the value of `column` in its original type."""
        if not self.layout:
            expression = _compile_entry(column)
        elif column.keys[0] in self.layout.derived:
            return self._read_float(column)
        elif column.keys[1:] == (PREVIOUS,):
            expression = f"earlier_rows[-1][{column.keys[0]!r}] if earlier_rows else None"
        else:
            expression = f"row[{column.keys[0]!r}]"
        return self._define_variable(column.name + suffix, expression)

    def _read_float(self, column: Column) -> str:
        """Return the variable for the value of `column` as a float, which is NaN if missing."""
        if not self.layout:
            return self._define_variable(column.name, f"float({_compile_entry(column)})")
        if column.index == CHANGE:
            expression = f"read_change(row, earlier_rows, {column.keys[0]!r})"
            return self._define_variable(f"{column.name}_change", expression)
        if derivation := self.layout.derived.get(column.keys[0]):
            self.derivations.append(derivation)
        return self._define_variable(column.name, compile_column(column.keys[0], self.layout))

    def _define_variable(self, name: str, expression: str) -> str:
        if expression not in self.variables:
            variable = "_".join(re.findall("[a-z0-9]+", name.lower()))
            if not variable[:1].isalpha():
                variable = f"feature_{variable}"
            while variable in _RESERVED or variable in self.variables.values():
                variable += f"_{len(self.variables)}"
            self.variables[expression] = variable
        return self.variables[expression]


def _compile_entry(column: Column) -> str:
    return f"read_entry(observation, {', '.join(map(repr, (column.index, *column.keys)))})"


def _compile_comparison(expression: str, kind: str, threshold: float) -> str:
    return (
        f"{expression} {COMPARISONS[kind].operator.replace('≤', '<=')} {format_number(threshold)}"
    )


def _compile_selection(tree: Tree) -> str:
    """Return an expression in `scores` for the greedy action, in the env's own values."""
    distribution = tree.distribution
    if isinstance(distribution, Bernoulli):
        return "[int(score > 0) for score in scores]"
    if isinstance(distribution, Gaussian):
        lows, highs = (
            [repr(float(bound)).replace("inf", "math.inf") for bound in bounds]
            for bounds in (distribution.low, distribution.high)
        )
        items = [
            f"min(max(scores[{index}], {low}), {high})"
            for index, (low, high) in enumerate(zip(lows, highs, strict=True))
        ]
        return f"[{', '.join(items)}]"
    starts = distribution.starts if isinstance(distribution, Categorical) else ()
    offsets = [f" + {start}" if start else "" for start in starts or [0] * len(distribution.groups)]
    if distribution.is_single_choice:
        return f"find_best(scores){offsets[0]}"
    items = [
        f"find_best(scores[{group.start}:{group.stop}]){offset}"
        for group, offset in zip(distribution.groups, offsets, strict=True)
    ]
    return f"[{', '.join(items)}]"


def _make_export_error(subject: str) -> ValueError:
    return ValueError(
        f"Cannot export to Python: {subject} depends on the code of a vocabulary. Only rules over "
        "the entries of an observation or the columns of a table can be exported. Export a logic "
        "program (.lp) instead, or run the rules with model.policy(env, kind='rules')."
    )


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["repr"] = repr
    return environment.get_template("policy.py.jinja")

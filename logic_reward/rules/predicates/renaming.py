"""Rename invented predicates and features."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.predicates.columns import OR_NOT_MEASURED, Column, ColumnTest
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.predicates.definitions import (
    define_predicate,
    get_expression,
    list_definitions,
)
from logic_reward.rules.predicates.expressions import Expression
from logic_reward.rules.predicates.linear import Linear, LinearCondition
from logic_reward.rules.predicates.temporal import Operand, Temporal, Test
from logic_reward.rules.rule import Atom, Rule
from logic_reward.rules.tree import Node, Tree

_RESERVED = ("not", "per", "where")


def rename_in_vocabulary(
    vocabulary: Vocabulary, names: Mapping[str, str], *, features: bool = False
) -> Vocabulary:
    """Return a copy of `vocabulary` with `names` applied, in the same predicate order.

    Args:
        vocabulary: The vocabulary to copy.
        names: Maps old names to new ones.
        features: Whether features may be renamed. A table's must keep their columns' names.
    """
    _check_names(vocabulary, names, features=features)
    renamed = vocabulary.only(())
    renamed.predicates = {}
    for name, predicate in vocabulary.predicates.items():
        if expression := get_expression(predicate):
            predicate = define_predicate(
                names.get(name, name), _rename_in_expression(expression, names)
            )
        elif any(test.column.name in names for test in iter_column_tests(name, vocabulary)):
            predicate = _rename_features(predicate, names)
        renamed.add_predicate(predicate)
    new_names = dict(zip(vocabulary.predicates, renamed.predicates, strict=True))
    return renamed.only(new_names[predicate.name] for predicate in vocabulary.offered)


def rename_in_tree(tree: Tree, vocabulary: Vocabulary, names: Mapping[str, str]) -> Tree:
    """Return `tree` with `names` applied. `vocabulary` must already have the new names."""
    renamed = replace(tree, nodes=tuple(_rename_in_node(node, vocabulary, names) for node in tree))
    return replace(renamed, definitions=list_definitions(renamed.predicates, vocabulary))


def _rename_features(predicate: Predicate, names: Mapping[str, str]) -> Predicate:
    def rename_column(column: Column) -> Column:
        return replace(column, name=names.get(column.name, column.name))

    def rename_operand(operand: Operand) -> Operand:
        renamed = _rename_features(Predicate("", 0, operand.test), names)
        return replace(operand, test=cast(Test, renamed.label))

    label, complete = predicate.label, not (predicate.negation or "").endswith(OR_NOT_MEASURED)
    if isinstance(label, ColumnTest):
        return replace(label, column=rename_column(label.column)).predicate(complete=complete)
    if isinstance(label, ColumnComparison):
        left, right = rename_column(label.left), rename_column(label.right)
        return replace(label, left=left, right=right).to_predicate()
    if isinstance(label, Temporal):
        return label.map_operands(rename_operand).to_predicate()
    if not isinstance(label, Linear):
        raise ValueError(f"Cannot rename a feature that the definition of {predicate.name} reads.")
    coefficients = tuple(
        (rename_column(column), value) for column, value in label.form.coefficients
    )
    label = replace(label, form=replace(label.form, coefficients=coefficients))
    if isinstance(label, LinearCondition):
        return label.to_predicate(complete=complete)
    return label.to_predicate()


def _rename_in_node(node: Node, vocabulary: Vocabulary, names: Mapping[str, str]) -> Node:
    def rename_atom(atom: Atom) -> Atom:
        if (name := names.get(atom.name, atom.name)) == atom.name:
            return atom
        return replace(atom, name=name, negation=vocabulary.predicates[name].negation)

    literals = (replace(literal, atom=rename_atom(literal.atom)) for literal in node.rule.literals)
    if effect := node.effect:
        predicate = names.get(effect.head.predicate, effect.head.predicate)
        effect = replace(effect, head=replace(effect.head, predicate=predicate))
    return replace(node, rule=Rule(node.rule.action, literals), effect=effect)


def _rename_in_expression(expression: Expression, names: Mapping[str, str]) -> Expression:
    if not expression.parts:
        return Expression(names.get(expression.name, expression.name), expression.arity)
    parts = tuple(_rename_in_expression(part, names) for part in expression.parts)
    return Expression(expression.name, expression.arity, parts)


def _check_names(vocabulary: Vocabulary, names: Mapping[str, str], *, features: bool) -> None:
    invented = [
        name for name, predicate in vocabulary.predicates.items() if get_expression(predicate)
    ]
    tests = (test for name in vocabulary.predicates for test in iter_column_tests(name, vocabulary))
    feature_names = {test.column.name for test in tests} if features else set()
    action_names = (schema.name for schema in vocabulary.schemas)
    taken = {*vocabulary.predicates, *feature_names, *action_names, *_RESERVED}
    for old, new in names.items():
        if old in feature_names:
            if not (isinstance(new, str) and new.strip() and new.isprintable()):
                raise ValueError(f"A feature's name must be printable text, got {new!r}.")
        elif old not in invented:
            raise ValueError(
                f"Only invented predicates can be renamed ({', '.join(invented) or 'none here'}), "
                f"or an env's features, and {old!r} is neither."
            )
        elif not (isinstance(new, str) and new.isidentifier()):
            raise ValueError(f"A name is letters, digits and underscores, not {new!r}.")
        if new in taken:
            raise ValueError(f"The name {new!r} is already defined in {vocabulary.name}.")
        taken.add(new)

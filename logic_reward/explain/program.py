"""Export a tree as a clingo program, and observations as its ground facts.

Every name is a string and never an identifier, so none can clash with the language.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logic_envs import Facts
from logic_envs.core.vocabulary import VARIABLES, format_term
from logic_reward.rules.rule import Atom
from logic_reward.rules.text.formatting import describe_constant_columns, format_number, format_rule
from logic_reward.rules.tree import Tree

_PREAMBLE = """\
% legal(S,A,Name,Objects...): in state S, action number A is legal and is Name(Objects...).
% holds(S,Name,Objects...): in state S, the predicate Name is true of these objects.
% fires(S,A,R): in state S, rule number R fires for action number A.
% weight(R,W), or weight(R,Name,W) if rule R has a weight for each of several actions.
% term(R,Name): the weights of rule R are multiplied by the value of the term Name.
% An action's score is its intercept plus the weights of the rules that fire. The highest wins.
{legal_signatures}
#defined holds/2. #defined holds/3. #defined holds/4. #defined fires/3.
#show fires/3.
"""


def format_logic_program(tree: Tree) -> str:
    """Return a program that derives `fires(State, Action, Rule)` from `ground_facts` output."""
    _check_exportable(tree)
    arities = range(3, 4 + len(VARIABLES))
    signatures = " ".join(f"#defined legal/{arity}." for arity in arities)
    lines = [_PREAMBLE.format(legal_signatures=signatures)]
    for number, node in enumerate(tree):
        conditions = [
            ("" if literal.positive else "not ") + _format_atom("holds", ["S"], literal.atom)
            for literal in node.rule.literals
            if not literal.atom.numeric
        ]
        lines += [
            f"% {text}" for text in (format_rule(node.rule), *describe_constant_columns(node))
        ]
        for name, weight in node.weights.items():
            action = replace(node.rule.action, name=name)
            body = [_format_atom("legal", ["S", "A"], action), *conditions]
            lines.append(f"fires(S,A,{number}) :- {', '.join(body)}.")
            key = f"{number},{_quote_string(name)}" if node.other_weights else number
            # Clingo has only integers, so weights are strings.
            lines.append(f'weight({key},"{format_number(weight)}").')
        if term := node.rule.per_unit:
            lines.append(f"term({number},{_quote_string(term.name)}).")
        lines.append("")
    lines += [
        f'intercept({_quote_string(name)},"{format_number(intercept)}").'
        for name, intercept in tree.intercepts
    ]
    return "\n".join([*lines, *(f"% where {definition}" for definition in tree.definitions), ""])


def ground_facts(tree: Tree, facts: Facts) -> str:
    """Return the legal actions and the true atoms that `tree` reads. States count from 0."""
    _check_exportable(replace(tree, hinge=True))
    return "".join(f"{atom}.\n" for atom in _ground_atoms(tree, facts))


def _check_exportable(tree: Tree) -> None:
    if not tree.hinge:
        raise ValueError("A tree fitted with hinge=False is linear, so it has no logic program.")
    if not tree.distribution.is_single_choice:
        raise ValueError(
            "A logic program selects one discrete action, but these rules give a Box, "
            "MultiDiscrete or MultiBinary action. Export them to Python (.py) instead."
        )
    if not tree.from_log and (rule := next((rule for rule in tree.rules if rule.per_unit), None)):
        raise ValueError(
            f"clingo has no real numbers, so it cannot evaluate the term of `{format_rule(rule)}`. "
            "Export the rules to Python (.py) instead."
        )


def _ground_atoms(tree: Tree, facts: Facts) -> Iterator[str]:
    legal = facts.list_legal_actions()
    rows = np.column_stack([legal.state, legal.action, legal.schema, legal.arguments])
    names = [_quote_string(schema.name) for schema in facts.vocabulary.schemas]
    for state, action, index, *objects in rows.tolist():
        arity = facts.vocabulary.schemas[index].arity
        yield format_term("legal", (state, action, names[index], *objects[:arity]))
    for name in dict.fromkeys(atom.name for atom in tree.atoms):
        string = _quote_string(name)
        for state, *objects in np.argwhere(facts[name]).tolist():
            yield format_term("holds", (state, string, *objects))


def _format_atom(relation: str, context: list[str], atom: Atom) -> str:
    variables = (VARIABLES[index] for index in atom.arguments)
    return format_term(relation, (*context, _quote_string(atom.name), *variables))


def _quote_string(name: str) -> str:
    """Quote `name`. Clingo has no escapes for control characters, so they are spelled out."""
    visible = "".join(
        character
        if character.isprintable() and character != "\\"
        else character.encode("unicode_escape").decode()
        for character in name
    )
    return '"' + visible.replace("\\", "\\\\").replace('"', '\\"') + '"'

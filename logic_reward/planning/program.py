"""Export a decision list as a clingo program, and a problem as its facts.

An atom or a step is a tuple of strings, so that no name can clash with the language.
"""

import json
from collections.abc import Iterable, Iterator

from logic_envs.pddl.sources import ROOT_TYPE
from logic_envs.pddl.structures import (
    EQUALITY,
    GOAL,
    NEGATED,
    REACHABLE,
    TYPE,
    WILDCARD,
    Domain,
    Literal,
    Problem,
    Row,
)
from logic_reward.planning.movement import find_movements
from logic_reward.planning.rules import DecisionList
from logic_reward.planning.text import format_rule

_PREAMBLE = """\
% The facts are holds(Atom), goal(Atom) and type((Type,Object)). An atom is ("name",Objects...).
% fires(W,Step): the rule of weight W matches with this step.
% selected(Step): a rule of the highest weight that matches gives this step.
#defined holds/1. #defined goal/1. #defined precedes/2. #defined arc/4. #defined target/2.
#show fires/2. #show selected/1.
selected(S) :- fires(W,S), W = #max { V : fires(V,_) }.
satisfied(G) :- goal(G), holds(G).
achieved(G) :- satisfied(G), achieved(E) : precedes(E,G).
unachieved(G) :- goal(G), not achieved(G).
ready(G) :- unachieved(G), achieved(E) : precedes(E,G).
% arc(Kind,P,Q,Step): Step moves from P to Q, if its static or all its other preconditions hold.
reachable(P) :- holds(P).
reachable(Q) :- reachable(P), arc(static,P,Q,_).
object_count(N) :- N = #count { X : type(("object",X)) }.
path(S,Q,1) :- holds(P), arc(all,P,Q,S).
path(S,Q,D+1) :- path(S,P,D), arc(all,P,Q,_), object_count(N), D < N.
distance(W,S,D) :- path(S,Q,D), target(W,Q), not holds(Q).
farther(W,D) :- distance(W,_,D), distance(W,_,E), E < D.
fires(W,S) :- distance(W,S,D), not farther(W,D).
"""


def format_program(policy: DecisionList, domain: Domain) -> str:
    """Return a program that derives the steps of the rules from `format_facts` output."""
    lines = [_PREAMBLE, *_iter_domain_clauses(domain)]
    for earlier, later, conditions in policy.orderings:
        atoms = _format_tuple(*earlier[:2]), _format_tuple(*later[:2])
        body = _format_body([earlier, later, *conditions])
        lines.append(f"precedes({','.join(atoms)}) :- {body}, {' != '.join(atoms)}.")
    for index, rule in enumerate(policy.rules):
        literals = [*rule.list_preconditions(domain), *rule.body]
        if rule.is_toward:
            literals.append(Literal(rule.action, rule.arguments, kind=REACHABLE))
        arguments = f"{len(policy.rules) - index},{_format_tuple(rule.action, rule.arguments)}"
        head = f"{'target' if rule.is_toward else 'fires'}({arguments})"
        lines += ["", f"% {format_rule(rule)}", f"{head} :- {_format_body(literals)}."]
    return "\n".join([*lines, ""])


def format_facts(problem: Problem) -> str:
    """Return the objects, the initial state and the goal of `problem`."""
    literals = [Literal(name, row) for name, rows in problem.init.items() for row in rows]
    literals += [goal.to_goal(GOAL) for goal in problem.goal]
    domain = problem.domain
    unions = {x for action in domain.actions.values() for x in action.parameters.values()}
    literals += [
        Literal(name, (item,), kind=TYPE)
        for name in sorted({*domain.supertypes, *unions})
        for item, type_name in problem.objects.items()
        if domain.is_subtype(type_name, name)
    ]
    return "".join(f"{_format_literal(literal)}.\n" for literal in literals)


def _iter_domain_clauses(domain: Domain) -> Iterator[str]:
    yield f'holds(("{EQUALITY}",X,X)) :- type(("{ROOT_TYPE}",X)).'
    for name, types in domain.predicates.items():
        row = tuple(f"?{index}" for index in range(len(types)))
        goal = _format_tuple(NEGATED + name, row)
        yield f"satisfied({goal}) :- goal({goal}), not holds({_format_tuple(name, row)})."
    for movement in find_movements(domain).values():
        for action, source, target in movement.moves:
            atoms = source[:2], target[:2], (action.name, tuple(action.parameters))
            arguments = ",".join(_format_tuple(*atom) for atom in atoms)
            others = [literal for literal in action.conditions if literal != source]
            static = [x for x in others if x.kind == TYPE or x.predicate not in domain.fluents]
            yield f"arc(static,{arguments}) :- {_format_body(static)}."
            yield f"arc(all,{arguments}) :- {_format_body(others)}."


def _format_body(literals: Iterable[Literal]) -> str:
    literals = list(literals)
    bound = {term for literal in literals if literal.positive for term in literal.variables}
    unsafe = dict.fromkeys(x for item in literals for x in item.variables if x not in bound)
    literals += [Literal(ROOT_TYPE, (term,), kind=TYPE) for term in unsafe]
    return ", ".join(map(_format_literal, literals)) or "#true"


def _format_literal(literal: Literal) -> str:
    atom = f"{literal.kind or 'holds'}({_format_tuple(*literal[:2])})"
    return atom if literal.positive else f"not {atom}"


def _format_tuple(name: str, arguments: Row) -> str:
    terms = [_format_term(term) for term in (name, *arguments)]
    return f"({','.join(terms)}{',' * (not arguments)})"


def _format_term(term: str) -> str:
    if term == WILDCARD:
        return "_"
    if term[0] != "?":
        return json.dumps(term, ensure_ascii=False)
    # A variable is an identifier, so its other characters are written by their codes.
    return "V" + "".join(x if x.isascii() and x.isalnum() else f"_{ord(x)}_" for x in term[1:])

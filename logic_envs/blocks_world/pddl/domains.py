"""Recognise BlocksWorld in a domain, under any naming."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations, product

from logic_envs.pddl.sources import format_expression
from logic_envs.pddl.structures import Action
from logic_envs.pddl.structures import Domain as ParsedDomain

Atom = tuple[str, ...]
"""A predicate's or an action's name, followed by its arguments."""

_VARIABLES = ("?x", "?y")
_ON_TABLE = {("ontable", "?x"), ("clear", "?x"), ("handempty",)}
_ON_BLOCK = {("on", "?x", "?y"), ("clear", "?x"), ("handempty",)}
_HELD = {("holding", "?x")}
_HELD_OVER_BLOCK = {("holding", "?x"), ("clear", "?y")}
# Each action requires and deletes its first set of facts, and adds the second.
_ACTIONS: dict[Atom, tuple[Set[Atom], Set[Atom]]] = {
    ("pick-up", "?x"): (_ON_TABLE, _HELD),
    ("put-down", "?x"): (_HELD, _ON_TABLE),
    ("unstack", "?x", "?y"): (_ON_BLOCK, _HELD_OVER_BLOCK),
    ("stack", "?x", "?y"): (_HELD_OVER_BLOCK, _ON_BLOCK),
}


@dataclass(frozen=True)
class NameMapping:
    """Maps the canonical predicates or actions, those of IPC 2000, to a domain's names."""

    forms: dict[Atom, Atom]
    """Maps each canonical atom to the domain's, both over the variables `?x` and `?y`."""

    def to_domain(self, canonical: Atom) -> Atom:
        return _rewrite_atom(canonical, self.forms.items())

    def to_canonical(self, atom: Atom) -> Atom:
        """Return the canonical atom, or `()` if no name and arity match."""
        return _rewrite_atom(atom, zip(self.forms.values(), self.forms, strict=True))

    def __str__(self) -> str:
        return ", ".join(map(format_expression, self.forms.values()))


@dataclass(frozen=True)
class Domain:
    """A domain file that holds BlocksWorld."""

    parsed: ParsedDomain
    predicates: NameMapping
    actions: NameMapping

    def accepts_type(self, type_name: str) -> bool:
        """Return whether every action parameter accepts objects of type `type_name`."""
        types = (x for action in self.parsed.actions.values() for x in action.parameters.values())
        return all(self.parsed.is_subtype(type_name, other) for other in types)


@lru_cache(maxsize=1)  # The problems in a directory share one domain.
def recognize_domain(parsed: ParsedDomain) -> Domain:
    """Find the predicate mapping under which the actions are the canonical four."""
    source, names = parsed.source, sorted(parsed.actions)
    prefix = f"domain {parsed.name} is not the 4-operator BlocksWorld"
    if len(names) != len(_ACTIONS):
        raise source.make_error(f"{prefix}: its actions are {', '.join(names)}")
    candidates = [
        Domain(parsed, mapping, _match_actions(parsed, mapping))
        for mapping in _enumerate_predicate_mappings(parsed)
    ]
    if not candidates:
        cause = "its actions do not use five predicates like on, ontable, clear, holding, handempty"
        raise source.make_error(f"{prefix}: {cause}")
    best = max(candidates, key=lambda candidate: len(candidate.actions.forms))
    if unmatched := sorted(set(names) - {atom[0] for atom in best.actions.forms.values()}):
        cause = f"action {unmatched[0]} has other preconditions or effects"
        raise source.make_error(f"{prefix}: {cause}", source.find_line((":action", unmatched[0])))
    return best


def _enumerate_predicate_mappings(parsed: ParsedDomain) -> Iterator[NameMapping]:
    """Yield every mapping of the five canonical predicates to those that the actions use."""
    atoms = {
        atom
        for action in parsed.actions.values()
        for part in _get_strips_sets(action)
        for atom in part
        if atom
    }
    used = sorted({(len(atom[1:]), atom[0]) for atom in atoms})
    if [arity for arity, _ in used] != [0, 1, 1, 1, 2]:
        return
    handempty, *unary, on = (name for _, name in used)
    for (ontable, clear, holding), order in product(permutations(unary), permutations(_VARIABLES)):
        yield NameMapping(
            {
                ("on", "?x", "?y"): (on, *order),
                ("ontable", "?x"): (ontable, "?x"),
                ("clear", "?x"): (clear, "?x"),
                ("holding", "?x"): (holding, "?x"),
                ("handempty",): (handempty,),
            }
        )


def _match_actions(parsed: ParsedDomain, predicates: NameMapping) -> NameMapping:
    """Return the canonical actions that the domain defines under the mapping `predicates`."""
    forms = {}
    for action in parsed.actions.values():
        parameters, parts = list(action.parameters), _get_strips_sets(action)
        for canonical, (before, after) in _ACTIONS.items():
            if len(parameters) != len(canonical[1:]):
                continue
            for order in permutations(canonical[1:]):
                renamed = dict(zip(order, parameters, strict=True))
                preconditions, adds = (
                    {_substitute_variables(predicates.to_domain(fact), renamed) for fact in facts}
                    for facts in (before, after)
                )
                if parts == [preconditions, preconditions, adds] and not action.costs:
                    forms[canonical] = (action.name, *order)
    return NameMapping(dict(sorted(forms.items())))


def _get_strips_sets(action: Action) -> list[set[Atom]]:
    """Return an action's precondition, delete and add sets. A negative condition becomes `()`."""
    parts = (
        action.preconditions,
        [effect.negate() for effect in action.effects if not effect.positive],
        [effect for effect in action.effects if effect.positive],
    )
    return [{(x.predicate, *x.arguments) if x.positive else () for x in part} for part in parts]


def _rewrite_atom(atom: Atom, rules: Iterable[tuple[Atom, Atom]]) -> Atom:
    for old, new in rules:
        if atom[0] == old[0] and len(atom) == len(old):
            return _substitute_variables(new, dict(zip(old[1:], atom[1:], strict=True)))
    return ()


def _substitute_variables(atom: Atom, values: dict[str, str]) -> Atom:
    return (atom[0], *(values[variable] for variable in atom[1:]))

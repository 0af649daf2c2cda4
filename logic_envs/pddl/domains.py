"""Find and parse a domain file."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from logic_envs.pddl.formulas import TOTAL_COST, FormulaParser, iter_conjuncts
from logic_envs.pddl.sources import ROOT_TYPE, Expression, Source, get_section, is_name
from logic_envs.pddl.structures import MAX_VARIABLES, Action, Domain, Fact, Row

DOMAIN_FILE = "domain.pddl"
MAX_TYPES, MAX_DECLARATIONS, MAX_ACTION_LITERALS = 1_000, 10_000, 1_000
_SECTIONS = (":requirements", ":types", ":constants", ":predicates", ":functions", ":action")
_ACTION_KEYS = (":parameters", ":precondition", ":effect")


def read_domain(path: str | Path) -> Domain:
    """Read a STRIPS domain, and raise `ValueError` with the line of anything unsupported."""
    return parse_domain(Source.from_file(path))


def find_domain(problem: Source, name: str) -> Source:
    """Return the nearest domain file in or above the problem's directory, or a sibling's."""
    directory = problem.path.parent.resolve()
    for ancestor in (directory, *directory.parents):
        if (ancestor / DOMAIN_FILE).is_file():
            return Source.from_file(ancestor / DOMAIN_FILE)
    found: dict[str, Source] = {}
    for path in sorted(directory.parent.glob(f"*/{DOMAIN_FILE}")):
        with suppress(ValueError):  # An unreadable sibling file is not a candidate.
            if (source := Source.from_file(path)).find_line(("domain", name)):
                found[source.text] = source
    if len(found) == 1:
        return found.popitem()[1]
    if found:
        paths = ", ".join(str(source.path) for source in found.values())
        raise problem.make_error(
            f"several files define domain {name} ({paths}); select one with --domain"
        )
    raise FileNotFoundError(
        f"{problem.path}: found no {DOMAIN_FILE} for domain {name} in its directory, a parent or "
        "a sibling; pass the file with --domain."
    )


@lru_cache(maxsize=16)  # The problems in a directory share one `Domain`.
def parse_domain(source: Source) -> Domain:
    """Parse a domain. `:requirements` is not read, since published files often misstate it."""
    name, sections = source.parse_definition("domain", _SECTIONS)
    actions = [section for section in sections if section[0] == ":action"]
    source.check_count("actions", len(actions), MAX_DECLARATIONS, (":action",))
    types = _parse_types(source, get_section(sections, ":types"))
    constants = source.parse_typed_list(get_section(sections, ":constants"), (":constants",), types)
    predicates = _parse_signatures(
        source, ":predicates", get_section(sections, ":predicates"), types
    )
    declarations = [item for item in get_section(sections, ":functions") if isinstance(item, tuple)]
    functions = _parse_signatures(source, ":functions", declarations, types)
    domain = Domain(source, name, types, dict(constants), predicates, {})
    for section in actions:
        action = _parse_action(section, domain, functions)
        if domain.actions.setdefault(action.name, action) is not action:
            cause = f"action {action.name} is defined twice"
            raise source.make_error(cause, source.find_line(section))
    if not domain.actions:
        raise source.make_error(f"domain {name} has no :action")
    return domain


def _parse_types(source: Source, words: Expression) -> dict[str, frozenset[str]]:
    parents: dict[str, set[str]] = {ROOT_TYPE: set()}
    for name, union in source.parse_typed_list(words, (":types",), None):
        for parent in union.split("|"):
            parents.setdefault(name, set()).add(parent)
            parents.setdefault(parent, set())
    source.check_count("types", len(parents) - 1, MAX_TYPES, (":types",))
    supertypes = {}
    for name in parents:
        found, frontier = {ROOT_TYPE}, {name, ROOT_TYPE}
        while frontier:
            found |= frontier
            frontier = {parent for member in frontier for parent in parents[member]} - found
        supertypes[name] = frozenset(found)
    return supertypes


def _parse_signatures(
    source: Source, keyword: str, declarations: Sequence[Expression], types: Mapping[str, object]
) -> dict[str, Row]:
    source.check_count(keyword[1:], len(declarations), MAX_DECLARATIONS, (keyword,))
    signatures = {}
    for item in declarations:
        if not isinstance(item, tuple) or not item or not is_name(item[0]):
            raise source.reject_expression(item, "a declaration such as (name ?x)", (keyword,))
        if item[0] in signatures:
            raise source.make_error(f"{item[0]} is declared twice", source.find_line(item))
        pairs = source.parse_typed_list(item[1:], item, types, "?")
        source.check_count(f"arguments of {item[0]}", len(pairs), MAX_VARIABLES, item)
        signatures[item[0]] = tuple(type_name for _, type_name in pairs)
    return signatures


def _parse_action(section: Expression, domain: Domain, functions: dict[str, Row]) -> Action:
    source, location = domain.source, section[:2]
    if len(section) % 2 or not is_name(section[1]):
        raise source.reject_expression(section, "a name, then a value for each keyword")
    parts = dict(zip(section[2::2], section[3::2], strict=True))
    if unknown := [key for key in parts if key not in _ACTION_KEYS]:
        raise source.reject_expression(unknown[0], f"one of {', '.join(_ACTION_KEYS)}", location)
    pairs = source.parse_typed_list(parts.get(":parameters", ()), location, domain.supertypes, "?")
    source.check_count(f"parameters of {section[1]}", len(pairs), MAX_VARIABLES, location)
    parameters = dict(pairs)
    parser = FormulaParser(
        source, location, domain.predicates, ChainMap(parameters, domain.constants)
    )
    if len(parameters) < len(pairs) or 2 * len(parts) < len(section) - 2:
        raise parser.make_error("a parameter or a keyword is repeated", location)
    preconditions = [
        parser.parse_literal(item, allow_equality=True)
        for item in iter_conjuncts(parts.get(":precondition", ()))
    ]
    effects, costs = [], list[float | Fact]()
    for item in iter_conjuncts(parts.get(":effect", ())):
        if item[:2] != ("increase", TOTAL_COST) or len(item) != 3:
            effects.append(parser.parse_literal(item))
        elif isinstance(item[2], str):
            costs.append(parser.parse_cost(item[2], item))
        else:
            costs.append(replace(parser, predicates=functions).parse_literal(item[2])[:2])
    literal_count = len(preconditions) + len(effects)
    source.check_count(f"literals in {section[1]}", literal_count, MAX_ACTION_LITERALS, location)
    return Action(section[1], parameters, tuple(preconditions), tuple(effects), tuple(costs))

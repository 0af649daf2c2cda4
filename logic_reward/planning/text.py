"""Print a decision list as a goal tree, and parse that text with the shared rule grammar."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from logic_envs.core.options import check_count
from logic_envs.core.vocabulary import format_term
from logic_envs.pddl.sources import ROOT_TYPE
from logic_envs.pddl.structures import (
    EQUALITY,
    GOAL,
    GOAL_KINDS,
    MAX_VARIABLES,
    NEGATED,
    REACHABLE,
    STATE,
    TYPE,
    WILDCARD,
    Domain,
    Literal,
    Row,
)
from logic_reward.planning.movement import find_movements
from logic_reward.planning.rules import DecisionList, GoalOrdering, PlanningRule
from logic_reward.rules.limits import MAX_CONDITIONS, MAX_TREE_RULES
from logic_reward.rules.text.formatting import NUMBER, UNICODE, Glyphs
from logic_reward.rules.text.grammar import locate_token
from logic_reward.rules.text.parsing import iter_statements
from logic_reward.rules.text.spans import RuleSyntaxError, Span

ROOT = "solved"
_TOWARD = "toward"
_VARIABLE = r"[A-Z]\w*"
_ATOM = r"(?P<name>[\w.=-]+)\s*(?:\((?P<arguments>[^()]*)\))?"
_ACTION = re.compile(rf"(?P<toward>{_TOWARD}\s+)?{_ATOM}")
_LITERAL = re.compile(
    rf"(?P<not>not\s+)?(?:(?P<variable>{_VARIABLE})\s+-\s+(?P<type>\S+)"
    rf"|(?:(?P<kind>{'|'.join((*GOAL_KINDS, REACHABLE))})\s+(?P<negated>not\s+)?)?{_ATOM})"
)
_ORDERING = re.compile(r"order\s*:=(.+?)\sbefore\s(.+?)(?:\sif\s(.+?))?\s*(?:#.*)?")


def format_literal(literal: Literal) -> str:
    terms = [_format_argument(term) for term in literal.arguments]
    if literal.kind == TYPE:
        text = f"{terms[0]} - {literal.predicate}"
    else:
        text = f"{literal.kind} {format_term(literal.predicate, terms)}".lstrip()
    return text if literal.positive else f"not {text}"


def format_rule(rule: PlanningRule, glyphs: Glyphs = UNICODE) -> str:
    action = format_literal(Literal(rule.action, rule.arguments, kind=_TOWARD * rule.is_toward))
    text = ", ".join([action, *map(format_literal, rule.body)])
    return f"{format_literal(rule.head)} {glyphs.arrow} {text}" if rule.head else text


def format_ordering(ordering: GoalOrdering) -> str:
    earlier, later = (format_literal(goal._replace(kind=STATE)) for goal in ordering[:2])
    conditions = " and ".join(map(format_literal, ordering.conditions))
    return f"where order := {earlier} before {later}" + (conditions and f" if {conditions}")


def format_policy(policy: DecisionList, domain: Domain, glyphs: Glyphs = UNICODE) -> str:
    """Format `policy` as a tree. Of the rules that match, that of the highest weight acts."""
    count = len(policy.rules)
    lines = [
        f"{lead}{format_rule(policy.rules[index], glyphs)}   weight {count - index}"
        for lead, index in iter_tree_rows(policy, domain, glyphs)
    ]
    return "\n".join([ROOT, *lines, *iter_footer_lines(policy, domain)])


def iter_footer_lines(policy: DecisionList, domain: Domain) -> Iterator[str]:
    """Yield the goal orderings, and a comment on each movement that a rule uses."""
    yield from map(format_ordering, policy.orderings)
    for name in dict.fromkeys(rule.action for rule in policy.rules if rule.is_toward):
        actions = ", ".join(move.action.name for move in find_movements(domain)[name].moves)
        yield f"# {_TOWARD} {name}: the first step ({actions}) on the way to the nearest match"


def iter_tree_rows(
    policy: DecisionList, domain: Domain, glyphs: Glyphs = UNICODE
) -> Iterator[tuple[str, int]]:
    """Yield the branch characters and the index of each rule, in pre-order."""
    parents = _assign_parents(policy, domain)

    def iter_children(parent: int | None, indent: str) -> Iterator[tuple[str, int]]:
        children = sorted(index for index in parents if parents[index] == parent)
        for index in children:
            is_last = index == children[-1]
            yield indent + (glyphs.last_branch if is_last else glyphs.branch), index
            yield from iter_children(index, indent + ("   " if is_last else glyphs.stem))

    return iter_children(None, "")


def parse_policy(text: str, domain: Domain) -> DecisionList:
    """Parse the printed, and possibly edited, form of a decision list.

    Raises:
        RuleSyntaxError: With the line and column.
    """
    weighted, orderings = [], []
    for line, kind, parts in iter_statements(text):
        if kind == "definition":
            orderings.append(_parse_ordering(locate_token(parts.children[0], line), domain))
        elif kind != "rule":
            raise line.create_error("expected a rule, or `where order := ...`.")
        elif parts.weight or [phrase.text for phrase in parts.phrases] != [ROOT]:
            rule = _parse_rule(parts.head, parts.phrases, domain)
            if parts.remainder or not (parts.weight and re.fullmatch(NUMBER, parts.weight.text)):
                span = parts.remainder or parts.weight or line.get_slice(len(line.text))
                raise span.create_error("expected the rule to end with `weight` and a number.")
            weighted.append((float(parts.weight.text), rule))
    if not weighted:
        raise RuleSyntaxError("there is no rule here.", 1, 1)
    check_count("rules in a tree", len(weighted), MAX_TREE_RULES)
    weighted.sort(key=lambda pair: -pair[0])
    return DecisionList(tuple(rule for _, rule in weighted), tuple(orderings))


def _assign_parents(policy: DecisionList, domain: Domain) -> dict[int, int | None]:
    """Attach each rule to the most similar one whose action needs its head, without a cycle."""
    rules = policy.rules
    parents: dict[int, int | None] = {
        index: None
        for index, rule in enumerate(rules)
        if not (rule.head and rule.goal) or rule.head.to_goal(rule.goal.kind) == rule.goal
    }
    goals = [rule.goal and rule.goal.predicate for rule in rules]
    needs = [{(x.predicate, x.positive) for x in rule.list_preconditions(domain)} for rule in rules]

    def compute_similarity(child: int, parent: int) -> tuple[bool, int]:
        """Prefer a parent with the same goal, then one whose conditions and head the child has."""
        head = rules[parent].head
        conditions = needs[parent] | {(head.predicate, not head.positive) if head else ("", True)}
        conditions |= {(x.predicate, x.positive) for x in rules[parent].body}
        shared_count = sum((x.predicate, x.positive) in conditions for x in rules[child].body)
        return goals[child] == goals[parent], shared_count

    for index, rule in enumerate(rules):
        if index in parents or not rule.head:
            continue
        options = []
        for other in range(len(rules)):
            ancestor: int | None = other
            while ancestor is not None and ancestor != index:
                ancestor = parents.get(ancestor)
            if ancestor is None and (rule.head.predicate, rule.head.positive) in needs[other]:
                options.append(other)
        parents[index] = max(options, key=lambda x: compute_similarity(index, x), default=None)
    return parents


def _format_argument(term: str) -> str:
    return "_" if term == WILDCARD else term.removeprefix("?")


def _parse_rule(head: Span | None, phrases: list[Span], domain: Domain) -> PlanningRule:
    span = phrases[0]
    if not (match := _ACTION.fullmatch(span.text)):
        raise span.create_error(f"expected an action, found `{span.text}`.")
    name = match["name"].lower()
    if match["toward"]:
        _check_name(name, find_movements(domain), "a predicate that an action moves", span)
        arity = len(domain.predicates[name])
    else:
        _check_name(name, domain.actions, "an action", span)
        arity = len(domain.actions[name].parameters)
    arguments = _parse_arguments(match, arity, span, allow_wildcard=False)
    check_count("conditions in a rule", len(phrases) - 1, MAX_CONDITIONS)
    body = tuple(_parse_literal(phrase, domain) for phrase in phrases[1:])
    terms = {*arguments, *(term for literal in body for term in literal.variables)}
    if sum(term[0] == "?" for term in terms) > MAX_VARIABLES:
        raise span.create_error(f"the limit is {MAX_VARIABLES} variables in a rule.")
    effect = _parse_literal(head, domain) if head else None
    return PlanningRule(name, arguments, body, bool(match["toward"]), effect)


def _parse_literal(span: Span, domain: Domain) -> Literal:
    if not (match := _LITERAL.fullmatch(span.text)):
        raise span.create_error(f"expected a condition, found `{span.text}`.")
    positive, kind = not match["not"], match["kind"] or STATE
    if match["type"]:
        for name in match["type"].lower().split("|"):
            _check_name(name, domain.supertypes, "a type", span)
        return Literal(match["type"].lower(), (f"?{match['variable']}",), positive, TYPE)
    name = match["name"].lower()
    predicates = domain.predicates | ({EQUALITY: (ROOT_TYPE,) * 2} if kind == STATE else {})
    _check_name(name, predicates, "a predicate", span)
    if kind == REACHABLE:
        _check_name(name, find_movements(domain), "a predicate that an action moves", span)
        if match["negated"]:
            raise span.create_error(f"write `not {REACHABLE}`, not `{REACHABLE} not`.")
    arguments = _parse_arguments(match, len(predicates[name]), span, allow_wildcard=True)
    return Literal(NEGATED * bool(match["negated"]) + name, arguments, positive, kind)


def _parse_arguments(match: re.Match[str], arity: int, span: Span, allow_wildcard: bool) -> Row:
    words = [word.strip() for word in match["arguments"].split(",")] if match["arguments"] else []
    if len(words) != arity:
        raise span.create_error(f"{match['name']} takes {arity} arguments, got {len(words)}.")
    terms = []
    for word in words:
        if not re.fullmatch(r"\w[\w.-]*", word) or (word == "_" and not allow_wildcard):
            raise span.create_error(f"expected a variable or an object, found `{word}`.")
        is_variable = re.fullmatch(_VARIABLE, word)
        terms.append(WILDCARD if word == "_" else f"?{word}" if is_variable else word.lower())
    return tuple(terms)


def _parse_ordering(span: Span, domain: Domain) -> GoalOrdering:
    if not (match := _ORDERING.fullmatch(span.text)):
        raise span.create_error("expected `where order := GOAL before GOAL if CONDITION`.")
    earlier, later = (_parse_literal(span.get_slice(*match.span(i)), domain) for i in (1, 2))
    conditions = tuple(
        _parse_literal(Span(text.strip(), span.line, span.column + match.start(3)), domain)
        for text in (match[3].split(" and ") if match[3] else ())
    )
    for goal in (earlier, later):
        if goal.kind != STATE or goal.predicate == EQUALITY or WILDCARD in goal.arguments:
            raise span.create_error(f"`{format_literal(goal)}` is not an atom over variables.")
    for literal in conditions:
        if literal.kind not in (TYPE, GOAL) and (
            literal.kind or literal.predicate in domain.fluents
        ):
            raise span.create_error(f"`{format_literal(literal)}` is not a static condition.")
    return GoalOrdering(earlier.to_goal(GOAL), later.to_goal(GOAL), conditions)


def _check_name(name: str, known: Collection[str], expected: str, span: Span) -> None:
    if name not in known:
        raise span.create_name_error(expected, name, known)

"""Propose rules by following the causal links of plans from each action to a goal.

A chain is a sequence of steps in which each achieves a precondition of the next, and the last a
goal. It is lifted by unifying variables along these links only. The rule's body is the unachieved
goal, and the preconditions of the later steps that already hold.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from logic_envs.pddl.structures import (
    GOAL,
    MAX_VARIABLES,
    REACHABLE,
    READY,
    TYPE,
    UNACHIEVED,
    Domain,
    Fact,
    Literal,
)
from logic_reward.planning.config import PlanningConfig
from logic_reward.planning.execution import Executor
from logic_reward.planning.movement import find_movements, map_move_predicates
from logic_reward.planning.rules import (
    GoalOrdering,
    PlanningRule,
    get_argument_types,
    normalize_rule,
)

Demonstration = tuple[Executor, Sequence[Fact]]
_MIN_ORDERED_PAIRS = 3
_ABSENT, _HOLDS, _MOVED_TO, _FALSE_LINK = range(4)
"""The status of a later precondition at the first step of a chain."""


class _Link(NamedTuple):
    """An effect of step `producer` that achieves a precondition of the next step, or a goal."""

    producer: int
    effect: int
    precondition: int | None


_Skeleton = tuple[tuple[str, int, int | None], ...]
"""A chain's links, with the name of each producer's action in place of its index."""
_Variant = tuple[tuple[int, ...], str]
"""The statuses of a chain's later preconditions, and the kind of its goal literal."""


@dataclass(frozen=True)
class Chain:
    """The rules of all chains with the same actions and links."""

    length: int
    support: int
    """The number of steps that start such a chain."""
    primary_support: int
    """The number of those steps that start no shorter chain."""
    consensus_rules: tuple[tuple[PlanningRule, ...], ...]
    """For each setting of `_find_consensus`, the rules with the literals that usually held."""


@dataclass(frozen=True)
class Proposals:
    chains: list[Chain]
    """In descending order of support."""
    rules: Counter[PlanningRule]
    """Every proposed rule, with its support."""
    orderings: tuple[GoalOrdering, ...]


class _Trace:
    """The causal links of one plan."""

    def __init__(self, executor: Executor, plan: Sequence[Fact]) -> None:
        self.executor, self.plan = executor, plan
        self.achievers: dict[Literal, tuple[int, int]] = {}
        """The step and the effect that last made each ground literal true."""
        self.preconditions: list[list[tuple[Literal, tuple[int, int]]]] = []
        self.effects: list[list[Literal]] = []
        executor.reset()
        for index, (name, arguments) in enumerate(plan):
            action = executor.problem.domain.actions[name]
            values = action.bind_arguments(arguments)
            literals = [literal.substitute(values) for literal in action.preconditions]
            self.preconditions.append([(x, self.achievers.get(x, (-1, 0))) for x in literals])
            self.effects.append([literal.substitute(values) for literal in action.effects])
            for number, effect in enumerate(self.effects[-1]):
                if not executor.state.is_true(effect):
                    self.achievers[effect] = index, number
            executor.state.apply_step(plan[index])

    def list_chains(self, max_length: int) -> list[list[tuple[_Link, ...]]]:
        """Return each step's shortest chain through each effect and consumer, shortest first."""
        domain = self.executor.problem.domain
        moves = map_move_predicates(domain)
        found: list[dict[object, tuple[_Link, ...]]] = [{} for _ in self.plan]
        for goal in self.executor.problem.goal:
            if achiever := self.achievers.get(goal):
                found[achiever[0]][achiever[1]] = (_Link(*achiever, None),)
        chains = []
        for index in reversed(range(len(self.plan))):
            chains.append(sorted(found[index].values(), key=lambda x: (len(x), x[1:2])))
            if not chains[-1] or len(tail := chains[-1][0]) >= max_length:
                continue
            name = self.plan[index][0]
            for number, (literal, (producer, effect)) in enumerate(self.preconditions[index]):
                # A path is represented by its last move.
                if producer < 0 or moves.get(name) == literal.predicate:
                    continue
                chain = (_Link(producer, effect, number), *tail)
                if len(chain) <= len(found[producer].get((effect, name), chain)):
                    found[producer][effect, name] = chain
        return chains[::-1]

    def list_statuses(self, chain: tuple[_Link, ...], moves: dict[str, str]) -> tuple[int, ...]:
        """Return the status of each precondition of the later steps, in the executor's state."""
        statuses = []
        for link, consumer in pairwise(chain):
            for number, (literal, (producer, _)) in enumerate(
                self.preconditions[consumer.producer]
            ):
                if number == link.precondition:
                    statuses.append(
                        _ABSENT if self.executor.state.is_true(literal) else _FALSE_LINK
                    )
                elif producer < chain[0].producer:
                    statuses.append(_HOLDS)
                elif literal.positive and moves.get(self.plan[producer][0]) == literal.predicate:
                    statuses.append(_MOVED_TO)
                else:
                    statuses.append(_ABSENT)
        return tuple(statuses)


def propose_rules(demonstrations: Sequence[Demonstration], config: PlanningConfig) -> Proposals:
    """Return the rules and the goal orderings that the plans suggest."""
    traces = [_Trace(*demonstration) for demonstration in demonstrations]
    domain, orderings = traces[0].executor.problem.domain, _propose_orderings(traces, config)
    restricted = {name for trace in traces for name in _iter_restricted(trace.executor)}
    moves = {name: x for name, x in map_move_predicates(domain).items() if x in restricted}
    variants: dict[_Skeleton, Counter[_Variant]] = defaultdict(Counter)
    primary_support = Counter[_Skeleton]()
    for trace in traces:
        trace.executor.reset(orderings)
        state = trace.executor.state
        for step, chains in zip(
            trace.plan, trace.list_chains(config.max_chain_length), strict=True
        ):
            for chain in chains:
                goal = trace.effects[chain[-1].producer][chain[-1].effect]
                if state.is_true(goal.to_goal(UNACHIEVED)):
                    kind = READY if orderings and state.is_true(goal.to_goal(READY)) else UNACHIEVED
                    skeleton = tuple((trace.plan[x.producer][0], *x[1:]) for x in chain)
                    variants[skeleton][trace.list_statuses(chain, moves), kind] += 1
                    primary_support[skeleton] += len(chain) == len(chains[0])
            state.apply_step(step)
    proposals = Proposals([], Counter(), orderings)
    for skeleton in sorted(variants, key=lambda x: -variants[x].total())[: config.max_chains]:
        counts = variants[skeleton]
        consensus_rules = tuple(
            tuple(_lift_chain(domain, skeleton, *_find_consensus(counts, level, required)))
            for required in (_count_required(domain, skeleton), 0)
            for level in config.consensus_levels
        )
        for variant, count in counts.most_common(config.max_variants):
            proposals.rules.update(dict.fromkeys(_lift_chain(domain, skeleton, *variant), count))
        for rules in filter(None, consensus_rules):
            proposals.rules.update(dict.fromkeys(rules, counts.total()))
        if all(consensus_rules):
            supports = counts.total(), primary_support[skeleton]
            proposals.chains.append(Chain(len(skeleton), *supports, consensus_rules))
    return proposals


def _count_required(domain: Domain, skeleton: _Skeleton) -> int:
    """Return the number of preconditions of the step that the chain's first move is for, or 0."""
    if len(skeleton) == 1 or skeleton[0][0] not in map_move_predicates(domain):
        return 0
    return len(domain.actions[skeleton[1][0]].preconditions)


def _find_consensus(counts: Counter[_Variant], level: float, required_count: int) -> _Variant:
    """Return the variant with the statuses that at least the share `level` of the steps have.

    The first `required_count` preconditions must hold regardless. A plan often passes a location
    before it has a use for it, but a rule should only go there once it has.
    """
    variants, minimum = list(counts.elements()), level * counts.total()
    statuses = []
    for index, column in enumerate(zip(*(statuses for statuses, _ in variants), strict=True)):
        count = Counter(column)
        if _FALSE_LINK in count:
            statuses.append(_FALSE_LINK if 2 * count[_FALSE_LINK] >= len(column) else _ABSENT)
        elif count[_HOLDS] >= (1 if index < required_count else minimum):
            statuses.append(_HOLDS)
        else:
            is_reachable = count[_MOVED_TO] and count[_HOLDS] + count[_MOVED_TO] >= minimum
            statuses.append(_MOVED_TO if is_reachable else _ABSENT)
    is_ready = sum(kind == READY for _, kind in variants) >= minimum
    return tuple(statuses), READY if is_ready else UNACHIEVED


def _lift_chain(
    domain: Domain, skeleton: _Skeleton, statuses: tuple[int, ...], goal_kind: str
) -> Iterator[PlanningRule]:
    """Yield the chain's rule, then the rule for whole paths if it starts with a move in a graph."""
    actions = [domain.actions[name] for name, _, _ in skeleton]
    scopes = [{term: f"{term} {i}" for term in x.parameters} for i, x in enumerate(actions)]
    for index, (_, effect, precondition) in enumerate(skeleton):
        if precondition is None:
            break
        produced = actions[index].effects[effect].arguments
        consumed = actions[index + 1].preconditions[precondition].arguments
        for first, second in zip(produced, consumed, strict=True):
            terms = scopes[index].get(first, first), scopes[index + 1].get(second, second)
            old, new = terms[::-1] if terms[1][0] == "?" else terms
            for scope in scopes:
                scope.update({key: new for key, term in scope.items() if term == old})
    effects = [
        x.effects[link[1]].substitute(s)
        for x, link, s in zip(actions, skeleton, scopes, strict=True)
    ]
    body, remaining = [effects[-1].to_goal(goal_kind)], iter(statuses)
    for action, scope in zip(actions[1:], scopes[1:], strict=True):
        for literal in action.conditions:
            status = _HOLDS if literal.kind == TYPE else next(remaining)
            forms = None, literal, literal._replace(kind=REACHABLE), literal.negate()
            if (form := forms[status]) and (
                form.kind != TYPE or scope[form.arguments[0]][0] == "?"
            ):
                body.append(form.substitute(scope))
    arguments = tuple(scopes[0].values())
    direct = PlanningRule(actions[0].name, arguments, tuple(body), head=effects[0])
    for rule in filter(None, (direct, convert_to_toward(direct, domain))):
        rule = normalize_rule(rule, domain)
        if len(rule.infer_types(domain)) <= MAX_VARIABLES:
            yield rule


def convert_to_toward(rule: PlanningRule, domain: Domain) -> PlanningRule | None:
    """Return the rule for whole paths, if `rule` moves in a graph for the sake of the target."""
    for movement in find_movements(domain).values():
        for action, source, target in movement.moves if movement.has_graph else ():
            if rule.is_toward or rule.action != action.name or not rule.head:
                continue
            values = action.bind_arguments(rule.arguments)
            if source.substitute(values).arguments[movement.column] not in rule.head.arguments:
                position = target.substitute(values)
                types = [x for x in rule.list_preconditions(domain) if x.kind == TYPE]
                body = tuple(x for x in (*rule.body, *types) if x != position.negate())
                return normalize_rule(PlanningRule(*position[:2], body, True, rule.head), domain)
    return None


def _iter_restricted(executor: Executor) -> Iterator[str]:
    """Yield the predicates of the movements whose agents can reach different sets of locations."""
    executor.reset()
    for name, navigator in executor.navigators.items():
        column, rows = navigator.movement.column, navigator.positions.rows
        regions = {frozenset(x[column] for x in navigator.get_region(row)) for row in rows}
        if sum(len(region) > 1 for region in regions) > 1:
            yield name


def _propose_orderings(traces: list[_Trace], config: PlanningConfig) -> tuple[GoalOrdering, ...]:
    """Return the orderings that the plans follow, without those that cover the same pairs."""
    domain = traces[0].executor.problem.domain
    times = [
        {x.to_goal(GOAL)[:2]: trace.achievers.get(x, (-1,))[0] for x in trace.executor.problem.goal}
        for trace in traces
    ]
    arities = {name: len(row) for goal_times in times for name, row in goal_times}
    orderings: dict[frozenset[object], GoalOrdering] = {}
    for ordering in _iter_orderings(domain, arities):
        pairs = defaultdict(list)
        for index, (trace, time) in enumerate(zip(traces, times, strict=True)):
            for earlier, later in trace.executor.list_pairs(ordering):
                if time[earlier] != time[later]:
                    pairs[time[earlier] < time[later]].append((index, earlier, later))
            # Most orderings are violated in about half of the pairs.
            if len(pairs[False]) > len(pairs[True]) / 2 + 20:
                break
        total = len(pairs[True]) + len(pairs[False])
        if len(pairs[True]) >= max(_MIN_ORDERED_PAIRS, config.min_order_agreement * total):
            orderings.setdefault(frozenset(pairs[True]), ordering)
    return tuple(orderings.values())


def _iter_orderings(domain: Domain, arities: dict[str, int]) -> Iterator[GoalOrdering]:
    """Yield each pair of goals that share an object, or that a binary static relation connects."""
    relations = [
        name
        for name, types in domain.predicates.items()
        if len(types) == 2 and name not in domain.fluents
    ]
    goals = [
        [
            Literal(name, tuple(f"?{x}{i + 1}" for i in range(n)), True, GOAL)
            for name, n in arities.items()
        ]
        for x in "XY"
    ]
    for earlier, later in product(*goals):
        typed = [
            zip(x.arguments, get_argument_types(x, domain), strict=True) for x in (earlier, later)
        ]
        for (first, first_type), (second, second_type) in product(*typed):
            if domain.are_compatible(first_type, second_type):
                yield GoalOrdering(earlier, later.substitute({second: first}))
            for name, order in product(relations, (1, -1)):
                types = (first_type, second_type)[::order]
                if all(map(domain.are_compatible, types, domain.predicates[name])):
                    yield GoalOrdering(earlier, later, (Literal(name, (first, second)[::order]),))

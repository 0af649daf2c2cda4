"""Random edits of a decision list."""

from __future__ import annotations

import random
from collections.abc import Sequence

from logic_envs.pddl.structures import (
    READY,
    STATE,
    TYPE,
    UNACHIEVED,
    WILDCARD,
    Domain,
    Literal,
)
from logic_reward.planning.regression import Proposals
from logic_reward.planning.rules import DecisionList, PlanningRule, normalize_rule


class PolicyEditor:
    """Samples neighbours of a decision list, from the proposed rules and goal orderings."""

    def __init__(self, domain: Domain, proposals: Proposals, rng: random.Random) -> None:
        self._domain, self._orderings, self._rng = domain, proposals.orderings, rng
        self._rules = list(proposals.rules)
        self._weights = [support**0.5 for support in proposals.rules.values()]

    def sample_edit(self, policy: DecisionList, suspects: Sequence[int]) -> DecisionList:
        """Return `policy` with one edit. Half of the edits are to the rules at `suspects`."""
        rng, rules = self._rng, list(policy.rules)
        index = rng.choice(suspects if suspects and rng.random() < 0.5 else range(len(rules)))
        operator = rng.choices(
            ("drop", "move", "insert", "replace", "mutate", "order"), (1, 4, 3, 1, 5, 0.3)
        )[0]
        if operator == "order" and self._orderings:
            toggled = {*policy.orderings} ^ {rng.choice(self._orderings)}
            known = dict.fromkeys(policy.orderings + self._orderings)
            return policy._replace(orderings=tuple(x for x in known if x in toggled))
        if operator == "drop" and len(rules) > 1:
            del rules[index]
        elif operator == "move":
            block = [rules.pop(index) for _ in rules[index : index + rng.choice((1, 1, 2, 3))]]
            position = rng.randint(0, len(rules))
            rules[position:position] = block
        elif operator == "insert":
            position = rng.choice((len(rules), rng.randint(0, len(rules))))
            rules.insert(position, rng.choices(self._rules, self._weights)[0])
        elif operator == "replace":
            siblings = [rule for rule in self._rules if rule.action == rules[index].action]
            rules[index] = rng.choice(siblings or [rules[index]])
        else:
            rules[index] = self._mutate_rule(rules[index])
        return policy._replace(rules=tuple(dict.fromkeys(rules)))

    def _mutate_rule(self, rule: PlanningRule) -> PlanningRule:
        """Add a literal, or drop, strengthen or weaken one."""
        body, rng = list(rule.body), self._rng
        if not body or rng.random() < 0.4:
            body += self._sample_literal(rule)
        else:
            literal = body.pop(rng.randrange(len(body)))
            if rng.random() < 0.3:
                pass
            elif literal.kind in (READY, UNACHIEVED):
                body.append(literal._replace(kind=UNACHIEVED if literal.kind == READY else READY))
            elif not literal.positive and literal.variables and literal.kind == STATE:
                body.append(literal.substitute({rng.choice(literal.variables): WILDCARD}))
        mutated = replace_body(rule, body, self._domain)
        return mutated._replace(mutation_count=rule.mutation_count + 1)

    def _sample_literal(self, rule: PlanningRule) -> list[Literal]:
        """Return a well-typed literal over the rule's variables, or none if the sample fails."""
        rng, domain = self._rng, self._domain
        kinds = [(STATE, name) for name in domain.predicates]
        kinds += dict.fromkeys((UNACHIEVED, x.goal.predicate) for x in self._rules if x.goal)
        kind, name = rng.choice(kinds)
        types, arguments = rule.infer_types(domain), list[str]()
        for expected in domain.predicates.get(name, ()):
            terms = [x for x in types if domain.are_compatible(types[x], expected)]
            arguments.append(rng.choice([*(x for x in terms if x not in arguments), WILDCARD]))
        if name not in domain.predicates or (arguments and set(arguments) == {WILDCARD}):
            return []
        return [Literal(name, tuple(arguments), rng.random() < 0.4, kind)]


def replace_body(rule: PlanningRule, body: Sequence[Literal], domain: Domain) -> PlanningRule:
    """Return `rule` with `body`. Its variables keep their types."""
    types = [Literal(name, (x,), True, TYPE) for x, name in rule.infer_types(domain).items()]
    return normalize_rule(rule._replace(body=(*body, *types)), domain)

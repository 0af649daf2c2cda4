"""A decision list with its domain, and the trace of its steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from logic_envs.pddl.structures import Domain, Problem, format_fact
from logic_reward.planning.execution import Executor
from logic_reward.planning.rules import DecisionList
from logic_reward.planning.text import format_literal, format_ordering, format_policy, format_rule
from logic_reward.rules.text.formatting import select_glyphs


@dataclass(frozen=True, repr=False)
class GoalTree:
    """The rules of a planning model. `len` counts them, and `str` draws the tree."""

    policy: DecisionList
    domain: Domain

    def __len__(self) -> int:
        return len(self.policy.rules)

    def __repr__(self) -> str:
        return format_policy(self.policy, self.domain, select_glyphs())

    def to_json(self) -> dict[str, Any]:
        rules = [
            {"rule": format_rule(rule), "weight": len(self) - index}
            for index, rule in enumerate(self.policy.rules)
        ]
        orderings = list(map(format_ordering, self.policy.orderings))
        return {"domain": self.domain.name, "rules": rules, "orderings": orderings}


@dataclass(frozen=True)
class TracedStep:
    """A step, the weight of the rule that selected it, and that rule's match."""

    action: str
    weight: int
    match: str


@dataclass(frozen=True)
class PlanTrace:
    """The steps that the rules take on one problem."""

    name: str
    steps: list[TracedStep]
    unachieved: list[str]
    """The goals that do not hold after the last step."""

    @property
    def outcome(self) -> str:
        if not self.unachieved:
            return f"solved in {len(self.steps):,} steps"
        goals = " ".join(self.unachieved[:5]) + " ..." * (len(self.unachieved) > 5)
        return (
            f"not solved: after {len(self.steps):,} steps the rules stop or repeat, without {goals}"
        )

    def __str__(self) -> str:
        lines = [
            f"step {index}: {step.action}\n  weight {step.weight}: {step.match}"
            for index, step in enumerate(self.steps)
        ]
        return "\n".join([*lines, self.outcome])


def trace_policy(policy: DecisionList, problem: Problem) -> PlanTrace:
    """Run `policy`, and instantiate the rule of each step with the objects that it matched."""
    executor, steps = Executor(problem), []
    rollout = executor.run_policy(policy)
    executor.reset(policy.orderings)
    for index, step in zip(rollout.rule_indices, rollout.steps, strict=True):
        rule = policy.rules[index]
        values = executor.find_match(rule, step)
        match = ", ".join(format_literal(literal.substitute(values)) for literal in rule.body)
        if rule.head:
            match = f"for {format_literal(rule.head.substitute(values))}" + (
                match and f", as {match}"
            )
        steps.append(TracedStep(format_fact(step), len(policy.rules) - index, match))
        executor.state.apply_step(step)
    unachieved = [str(goal) for goal in problem.goal if not executor.state.is_true(goal)]
    return PlanTrace(str(problem.source.path), steps, unachieved)

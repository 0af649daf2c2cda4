"""Select a decision list by its rollouts on the training problems."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from itertools import product, starmap
from typing import NamedTuple

import numpy as np

from logic_reward.deadline import is_past_deadline
from logic_reward.planning.config import PlanningConfig
from logic_reward.planning.edits import PolicyEditor
from logic_reward.planning.execution import Executor, Rollout
from logic_reward.planning.movement import map_move_predicates
from logic_reward.planning.regression import Proposals
from logic_reward.planning.rules import DecisionList, PlanningRule
from logic_reward.selection.halving import run_successive_halving

_STEPS_PER_OBJECT = 20
_FAILURE_PENALTY = 3.0
# A challenger must lead after each of these numbers of problems.
_CHECKPOINTS = (4, 8, 16)
_CYCLE_LENGTH = 4
_MIN_RULE_SCALE = 5
_EXCESS_RULE_PENALTY = 100
_MIN_STANDARD_ERRORS = 2
_MIN_SUPPORT_SHARES = (0, 0.05)


class Outcome(NamedTuple):
    loss: float
    """The log of the plan's cost or, for a failure, more than that of any plan."""
    rollout: Rollout


def run_trial(executor: Executor, policy: DecisionList, max_steps: int | None = None) -> Outcome:
    problem = executor.problem
    limit = _STEPS_PER_OBJECT * (len(problem.objects) + len(problem.goal))
    rollout = executor.run_policy(policy, min(limit, max_steps or limit))
    if not rollout.missing_count:
        return Outcome(math.log1p(problem.compute_cost(rollout.steps)), rollout)
    terms = [x for action in problem.domain.actions.values() for x in action.costs]
    costs = [*problem.function_values.values(), *(x for x in terms if isinstance(x, float))]
    scale = max([1.0, *costs]) if problem.has_metric else 1.0
    missing_share = rollout.missing_count / len(problem.goal)
    return Outcome(math.log1p(limit * scale) + _FAILURE_PENALTY * missing_share, rollout)


def compute_penalty(policy: DecisionList, config: PlanningConfig) -> float:
    """Return the complexity penalty.

    Dropping a proposed literal costs as much as adding one, since a literal that makes no
    difference on small problems often prevents a cycle on large ones.
    """
    excess = max(0, len(policy.rules) - config.max_rules)
    return (
        config.rule_penalty * (len(policy.rules) + len(policy.orderings))
        + config.mutation_penalty * sum(rule.mutation_count for rule in policy.rules)
        + _EXCESS_RULE_PENALTY * excess
    )


def select_initial_policy(
    proposals: Proposals, executors: Sequence[Executor], rng: random.Random
) -> DecisionList:
    """Return the best of the lists that hold one rule for each frequent chain, shortest first."""
    moves = map_move_predicates(executors[0].problem.domain)
    chains = sorted(proposals.chains, key=lambda chain: chain.length)
    pools = [x for x in chains if x.primary_support], chains
    policies: list[DecisionList] = []
    for pool, share, level in product(
        pools, _MIN_SUPPORT_SHARES, range(len(chains[0].consensus_rules))
    ):
        frequent = [x for x in pool if x.support >= share * proposals.chains[0].support]
        rules = tuple(dict.fromkeys(chain.consensus_rules[level][-1] for chain in frequent))
        moves_last = tuple(sorted(rules, key=lambda rule: rule.is_toward or rule.action in moves))
        if rules:
            policies += starmap(
                DecisionList, product((rules, moves_last), (proposals.orderings, ()))
            )

    def compute_losses(remaining: Sequence[DecisionList]) -> np.ndarray:
        sample = rng.sample(executors, min(len(executors), _CHECKPOINTS[0]))
        return np.array([[run_trial(x, policy).loss for x in sample] for policy in remaining])

    return run_successive_halving(list(dict.fromkeys(policies)), compute_losses, 2)


class LocalSearch:
    """Keeps the best decision list so far, and races each challenger against it."""

    def __init__(
        self,
        policy: DecisionList,
        executors: Sequence[Executor],
        config: PlanningConfig,
        rng: random.Random,
    ) -> None:
        self.policy, self.outcomes = policy, [run_trial(x, policy) for x in executors]
        self._executors, self._config, self._rng = executors, config, rng
        self._step_count = 0

    @property
    def failed_indices(self) -> list[int]:
        return [index for index, x in enumerate(self.outcomes) if x.rollout.missing_count]

    @property
    def score(self) -> float:
        """The mean loss plus the complexity penalty."""
        mean_loss = sum(outcome.loss for outcome in self.outcomes) / len(self.outcomes)
        return mean_loss + compute_penalty(self.policy, self._config)

    def improve_policy(self, editor: PolicyEditor) -> None:
        """Try random edits until they stop helping, or the step budget is spent."""
        self.drop_rules()
        seen, rounds_without_improvement = {self.policy}, 0
        while not is_past_deadline() and self._step_count < self._config.max_rollout_steps:
            failures = [self.outcomes[index].rollout for index in self.failed_indices]
            scale = max(len(self.policy.rules), _MIN_RULE_SCALE) * (3 if failures else 1)
            if rounds_without_improvement > self._config.n_iter_no_change * scale:
                break
            suspects = [index for x in failures for index in x.rule_indices[-_CYCLE_LENGTH:]]
            challenger = editor.sample_edit(self.policy, suspects)
            rounds_without_improvement += 1
            if challenger not in seen and self._race_policy(challenger):
                rounds_without_improvement = 0
            seen.add(challenger)

    def drop_rules(self) -> None:
        """Drop each rule and goal ordering that does not pay for its penalty."""
        for rule in reversed(self.policy.rules):
            if rules := tuple(other for other in self.policy.rules if other != rule):
                self._race_policy(self.policy._replace(rules=rules), rule)
        for ordering in self.policy.orderings:
            orderings = tuple(other for other in self.policy.orderings if other != ordering)
            self._race_policy(self.policy._replace(orderings=orderings))

    def _race_policy(self, challenger: DecisionList, dropped: PlanningRule | None = None) -> bool:
        """Adopt `challenger` if its score is lower. Most are rejected after a few problems."""
        if is_past_deadline():
            return False
        order = self._rng.sample(range(len(self.outcomes)), len(self.outcomes))
        failed = self.failed_indices
        first = [index for index in order if index in failed][: _CHECKPOINTS[0] - 1]
        order = first + [index for index in order if index not in first]
        penalty = compute_penalty(challenger, self._config)
        penalty -= compute_penalty(self.policy, self._config)
        outcomes, difference = list(self.outcomes), 0.0
        dropped_index = self.policy.rules.index(dropped) if dropped else -1
        for count, index in enumerate(order, start=1):
            loss, rollout = outcomes[index]
            if dropped and dropped_index not in rollout.rule_indices:
                indices = [x - (x > dropped_index) for x in rollout.rule_indices]
                outcomes[index] = Outcome(loss, rollout._replace(rule_indices=indices))
            else:
                limit = None if rollout.missing_count else 2 * len(rollout.steps) + 10
                outcomes[index] = run_trial(self._executors[index], challenger, limit)
                self._step_count += len(outcomes[index].rollout.steps) + 10
            difference += outcomes[index].loss - loss + penalty
            is_decisive = count in _CHECKPOINTS or count == len(order)
            if difference > (-1e-9 if is_decisive else 1.0):
                return False
        changes = np.array(
            [new.loss - old.loss for new, old in zip(outcomes, self.outcomes, strict=True)]
        )
        # Among thousands of edits, some shorten the plans by chance.
        is_noise = changes.mean() + _MIN_STANDARD_ERRORS * changes.std() / len(changes) ** 0.5 > 0
        if is_past_deadline() or (is_noise and penalty >= 0 and changes[failed].sum() >= 0):
            return False
        self.policy, self.outcomes = challenger, outcomes
        return True

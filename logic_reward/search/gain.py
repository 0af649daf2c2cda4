"""Rank rules by what each would gain with all other weights fixed, which needs no fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import cast

import numpy as np

from logic_reward.objectives.base import GainStatistics
from logic_reward.rules.evaluate import iter_action_activations
from logic_reward.rules.rule import Atom, Rule
from logic_reward.search.config import SEARCH_CONFIG
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet

_MAX_CELLS_PER_LINE_SEARCH = 200_000


class GainEstimator:
    """Estimates the gain in MDL score from adding one rule to `[P]` scores.

    Args:
        evaluator: Supplies the objective, the choice sets and the literal pools.
        scores: The scores without the rule.
        noise: The fitted noise.
        trial_weight: A weight for the line search to try besides its own.
    """

    def __init__(
        self, evaluator: CandidateEvaluator, scores: np.ndarray, noise: float, trial_weight: float
    ) -> None:
        self._evaluator, self._arguments = evaluator, (evaluator.choice_sets, scores, noise)
        self._trial_weight = trial_weight
        self._statistics = evaluator.objective.compute_gain_statistics(
            *self._arguments, trial_weight
        )
        self.is_exact = bool(self._statistics and self._statistics.is_exact)
        self.gains: dict[Rule, float] = {}
        """For each rule estimated so far, the fall in loss minus the cost of its literals."""

    @classmethod
    def from_rule_set(cls, evaluator: CandidateEvaluator, fitted: FittedRuleSet) -> GainEstimator:
        """Return the estimator of a rule that is added to `fitted`, and may override its rules."""
        scores = evaluator.compute_scores(fitted)
        trial_weight = float(np.ptp(scores)) + SEARCH_CONFIG.override_margin
        return cls(evaluator, scores, fitted.noise, trial_weight)

    def get_start(self, fitted: FittedRuleSet) -> FittedRuleSet | None:
        """Return `fitted` if its parameters can initialise the fit of a neighbour."""
        return fitted if self.is_exact else None

    def list_empty_rules(self) -> list[Rule]:
        """Return a rule without literals for each action that may have rules."""
        return [Rule(action) for action, pool in self._evaluator.pools.items() if pool.literals]

    def find_new_rules(self) -> list[Rule]:
        """Return the best rules of a beam search over literals."""
        beam = self.list_empty_rules()
        for _ in range(self._evaluator.constraints.max_literals):
            beam = self.extend_rules(beam)[: SEARCH_CONFIG.beam_width]
        return self._select_best(list(self.gains))

    def select_disjoint_rules(self, count: int) -> list[Rule]:
        """Return the best rule so far, and up to `count - 1` profitable ones with other atoms."""
        selected: list[Rule] = []
        used: set[Atom] = set()
        for rule in sorted(self.gains, key=lambda rule: -self.gains[rule]):
            if len(selected) == count or (
                selected and self.gains[rule] < self._evaluator.rule_cost
            ):
                break
            if used.isdisjoint(atoms := {literal.atom for literal in rule.literals}):
                selected.append(rule)
                used |= atoms
        return selected

    def find_variants(self, rule: Rule) -> list[Rule]:
        """Return the best rules that add, remove or replace one literal of `rule`."""
        shorter = [rule.remove_literal(literal) for literal in rule.literals]
        self.extend_rules([rule, *shorter])
        unextended = [rule, *(variant for variant in shorter if variant.literals)]
        self._record_gains(unextended, self.estimate_loss_gains(unextended))
        return self._select_best([variant for variant in self.gains if variant != rule])

    def extend_rules(
        self, base_rules: list[Rule], count: int = SEARCH_CONFIG.beam_width + 1
    ) -> list[Rule]:
        """Return each base rule's best `count` extensions by one literal, by descending gain.

        The default is one more than the beam, because a rule under edit is among the extensions.
        """
        limit, extended = self._evaluator.constraints.max_literals, []
        base_rules = [base_rule for base_rule in base_rules if len(base_rule.literals) < limit]
        for base_rule, priorities in zip(base_rules, self._rank_literals(base_rules), strict=True):
            rules, loss_gains = self._score_extensions(base_rule, priorities, count)
            top = np.argsort(-loss_gains, kind="stable")[:count]
            extended += [rules[index] for index in top]
            self._record_gains([rules[index] for index in top], loss_gains[top])
        return self._sort_rules(extended)

    def look_ahead(self, rules: list[Rule]) -> np.ndarray:
        """Return `[2, rules]` priorities: each rule's own, and its best with one more literal."""
        if not (statistics := self._statistics):
            return np.array([[self.gains[rule] for rule in rules]] * 2)
        own = self._compute_priorities(statistics, rules)
        ranked = cast(list[np.ndarray], self._rank_literals(rules))
        return np.array([own, np.maximum(own, [priorities.max() for priorities in ranked])])

    def _compute_priorities(self, statistics: GainStatistics, rules: list[Rule]) -> np.ndarray:
        restricted = self._iter_restricted_statistics(statistics, rules)
        return statistics.compute_priority(np.array([part.sum(axis=1) for part in restricted]).T)

    def _rank_literals(self, base_rules: list[Rule]) -> Sequence[np.ndarray | None]:
        """Return, for each base rule, the `[L]` priorities of the literals in its action's pool."""
        if not (statistics := self._statistics):
            return [None] * len(base_rules)
        pools, priorities = self._evaluator.pools, dict[Rule, np.ndarray]()
        # Actions that share their literal values share one pass over them.
        for values_id in {id(pools[base_rule.action].values) for base_rule in base_rules}:
            rules = [
                base_rule
                for base_rule in base_rules
                if id(pools[base_rule.action].values) == values_id
            ]
            restricted = np.array(list(self._iter_restricted_statistics(statistics, rules)))
            sums = pools[rules[0].action].sum_by_literal(restricted)
            priorities |= zip(rules, map(statistics.compute_priority, sums), strict=True)
        return [priorities[base_rule] for base_rule in base_rules]

    def _iter_restricted_statistics(
        self, statistics: GainStatistics, rules: list[Rule]
    ) -> Iterator[np.ndarray]:
        """Yield each rule's `[T, p]` statistics, set to 0 where it is inactive."""
        patterns, hinge = self._evaluator.choice_sets.patterns, self._evaluator.constraints.hinge
        activations = iter_action_activations(rules, patterns, hinge=hinge)
        for rule, active in zip(rules, activations, strict=True):
            yield statistics.get_statistics(rule.action) * (active > 0)

    def _score_extensions(
        self, base_rule: Rule, priorities: np.ndarray | None, count: int
    ) -> tuple[list[Rule], np.ndarray]:
        """Return `base_rule` with each literal of high priority, and the falls in loss."""
        literals = self._evaluator.pools[base_rule.action].literals
        if priorities is None:
            rules = [
                base_rule.add_literal(literal) for literal in literals if base_rule.can_add(literal)
            ]
            return rules, self.estimate_loss_gains(rules)
        order = np.argsort(-priorities, kind="stable").tolist()
        admitted = (index for index in order if base_rule.can_add(literals[index]))
        top = list(islice(admitted, count if self.is_exact else SEARCH_CONFIG.line_search_count))
        rules = [base_rule.add_literal(literals[index]) for index in top]
        return rules, priorities[top] if self.is_exact else self.estimate_loss_gains(rules)

    def estimate_loss_gains(self, rules: list[Rule]) -> np.ndarray:
        """Return the falls in loss from rules that all have one action."""
        if not rules:
            return np.zeros(0)
        if (statistics := self._statistics) and statistics.is_exact:
            return self._compute_priorities(statistics, rules)
        activations = self._evaluator.compute_activations(rules)
        size = max(8, _MAX_CELLS_PER_LINE_SEARCH // len(self._evaluator.choice_sets))
        chunks = np.split(activations, range(size, len(rules), size), axis=1)
        return self._base_loss - np.concatenate([self._run_line_search(part) for part in chunks])

    @cached_property
    def _base_loss(self) -> float:
        pattern_count = len(self._evaluator.choice_sets.patterns)
        return float(self._run_line_search(np.zeros((pattern_count, 1), dtype=np.float32))[0])

    def _run_line_search(self, activations: np.ndarray) -> np.ndarray:
        return self._evaluator.objective.screen_candidates(
            *self._arguments, activations, self._trial_weight
        )

    def _record_gains(self, rules: list[Rule], loss_gains: np.ndarray) -> None:
        for rule, gain in zip(rules, loss_gains.tolist(), strict=True):
            self.gains[rule] = gain - self._evaluator.compute_condition_cost(rule)

    def _select_best(self, rules: list[Rule]) -> list[Rule]:
        return self._sort_rules(rules)[: SEARCH_CONFIG.beam_width]

    def _sort_rules(self, rules: list[Rule]) -> list[Rule]:
        return sorted(dict.fromkeys(rules), key=lambda rule: -self.gains[rule])

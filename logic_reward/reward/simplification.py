"""Select the simplest reward that explains the expert, as a soft or as an optimal agent.

A further rule can always sharpen the soft policy of an optimal expert. For such an expert a rule
is therefore kept only if it changes the optimal policy, which is uniform over optimal actions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg

from logic_reward.reward.config import CONFIG
from logic_reward.reward.likelihood import SoftBellman
from logic_reward.reward.logit import Solution
from logic_reward.rules.patterns import Patterns
from logic_reward.rules.predicates.definitions import compute_rule_cost
from logic_reward.rules.reward_rules import NEXT_STATE, STATE
from logic_reward.rules.rule import Rule
from logic_reward.search.evaluator import RuleSet

Intercepts = Literal["each", "shared", "none"]
"""Whether each action has its own intercept, or all have one, or all are 0."""

# The multiples of a weight at which its range is probed. The last of each stands for infinity.
_LOWER_FACTORS = (0.99, 0.95, 0.9, 0.75, 0.5, 0.25, 0.1, 0.0, -1.0, -100.0)
_UPPER_FACTORS = (1.01, 1.05, 1.1, 1.25, 1.5, 2.0, 4.0, 10.0, 100.0)
# Half the 95% quantile of χ² with one degree of freedom, in nats.
_PROFILE_MARGIN = 1.92
# In nats. Beyond this, a soft policy differs from the optimal one only at near ties.
_MAX_SOFT_REWARD = 1000.0


@dataclass(frozen=True, eq=False)
class RewardCandidate:
    """A rule set, fitted to all steps."""

    likelihood: SoftBellman
    compute_description_length: Callable[[RuleSet], float]
    rules: RuleSet
    intercepts: Intercepts
    start: np.ndarray | None = None
    """The `[R]` log-probabilities from which the fit starts."""
    alternatives: list[Rule] = field(default_factory=list, init=False)
    """The rules of other sets that are as short and fit as well."""

    @cached_property
    def expansion(self) -> np.ndarray:
        """The `[actions + rules, K]` map from the free weights to the intercepts and weights.

        Without termination a constant changes no choice, so one intercept is fixed at 0.
        """
        mdp = self.likelihood.mdp
        action_count = len(mdp.legal.patterns.actions)
        intercepts, fixed = np.ones((action_count, 1)), 0
        if self.intercepts == "each":
            counts = np.bincount(mdp.legal.patterns.schema[mdp.legal.pattern[mdp.taken]])
            intercepts, fixed = np.eye(action_count), int(counts.argmax())
        if self.intercepts == "none" or not mdp.can_terminate:
            intercepts = np.delete(intercepts, fixed, axis=1)
        return linalg.block_diag(intercepts, np.eye(len(self.rules)))

    @cached_property
    def term_features(self) -> np.ndarray:
        """The `[R, actions + rules]` features, without the pseudo-action's intercept."""
        mdp, features = self.likelihood.mdp, self.likelihood.basis.build_features(self.rules)
        patterns = mdp.legal.patterns
        intercepts = np.eye(len(patterns.actions))[patterns.schema[mdp.legal.pattern]]
        return np.hstack([intercepts, features[:, len(patterns.actions) + 1 :]])

    @cached_property
    def features(self) -> np.ndarray:
        """The `[R, K]` features of the free weights."""
        return self.term_features @ self.expansion

    @cached_property
    def solution(self) -> Solution:
        return self.likelihood.fit(self.features, self.start)

    @cached_property
    def step_losses(self) -> np.ndarray:
        """The `[N]` losses under the soft-optimal policy."""
        return self.likelihood.compute_step_losses(self.solution.log_policy, self.solution.noise)

    @cached_property
    def optimal_policy(self) -> np.ndarray:
        return self._solve_optimal_policy(self.solution.weights, np.exp(self.solution.log_policy))

    @cached_property
    def optimal_loss(self) -> float:
        """The total loss under the optimal policy, mixed with the most likely noise."""
        return self._compute_optimal_loss(self.optimal_policy)

    @cached_property
    def is_step_optimal(self) -> np.ndarray:
        """The `[N]` mask of the expert's choices that are optimal."""
        return self.optimal_policy[self.likelihood.mdp.taken] > 0

    @cached_property
    def description_length(self) -> float:
        intercept_count = self.features.shape[1] - len(self.rules)
        intercept_cost = compute_rule_cost(1, len(self.likelihood.sample_weight))
        return self.compute_description_length(self.rules) + intercept_count * intercept_cost

    @property
    def mdl_score(self) -> float:
        return float(self.step_losses.sum()) + self.description_length

    def is_expert_optimal(self, baseline_loss: float) -> bool:
        """Return whether the optimal policy gains over a baseline nearly as the soft one does."""
        if np.abs(self.features * self.solution.weights).max(initial=0) > _MAX_SOFT_REWARD:
            return not self.optimal_policy.all()
        soft_gain = baseline_loss - self.step_losses.sum()
        return bool(baseline_loss - self.optimal_loss >= CONFIG.min_optimal_share * soft_gain > 0)

    def matches_optimum(self, reference: RewardCandidate, baseline_loss: float) -> bool:
        """Return whether the expert is optimal, and this policy nearly optimal for `reference`."""
        if not (
            reference.is_expert_optimal(baseline_loss) or self.is_expert_optimal(baseline_loss)
        ):
            return False
        # An expert that makes no errors has none to which further choices can be attributed.
        error_rate = 1 - reference.is_step_optimal.mean()
        max_lost = np.clip(error_rate, CONFIG.max_error_rate, CONFIG.max_lost_share)
        if 1 - self.is_step_optimal.mean() > error_rate + max_lost:
            return False
        mdp, rewards = self.likelihood.mdp, reference.features @ reference.solution.weights
        best, values = (
            mdp.evaluate_policy(item.optimal_policy, rewards, self.likelihood.gamma)
            for item in (reference, self)
        )
        regret = (best - values)[mdp.legal.state[mdp.taken]].mean()
        # A random policy's regret would be a larger scale, which grows with any avoided penalty.
        scale = np.ptp(np.append(best, 0) if mdp.can_terminate else best)
        return bool(regret < CONFIG.max_regret * scale)

    def compute_weight_ranges(self) -> np.ndarray:
        """Return `[K, 2]` bounds within which each weight alone keeps the optimal loss."""
        ranges = [
            sorted(self._find_bound(index, factors) for factors in (_LOWER_FACTORS, _UPPER_FACTORS))
            for index in range(self.features.shape[1])
        ]
        return np.reshape(ranges, (-1, 2))

    def iter_simplifications(self) -> Iterator[RewardCandidate]:
        """Yield the candidates with one term less, the best first, then with one literal less."""
        rules = self.rules
        smaller = (self.replace_rules(other for other in rules if other != rule) for rule in rules)
        yield from sorted(smaller, key=lambda candidate: candidate.mdl_score)
        if self.intercepts == "each":
            yield replace(self.replace_rules(rules), intercepts="shared")
        for rule in rules:
            for literal in rule.literals if len(rule.literals) > 1 else ():
                shorter = rule.remove_literal(literal)
                yield self.replace_rules([shorter if other == rule else other for other in rules])

    def replace_rules(self, rules: Iterable[Rule]) -> RewardCandidate:
        return replace(self, rules=tuple(dict.fromkeys(rules)), start=self.solution.log_policy)

    def _find_bound(self, index: int, factors: tuple[float, ...]) -> float:
        weights = self.solution.weights
        bound, policy = weights[index], self.optimal_policy
        for factor in factors:
            changed = np.where(np.arange(len(weights)) == index, factor * weights, weights)
            policy = self._solve_optimal_policy(changed, policy)
            if self._compute_optimal_loss(policy) > self.optimal_loss + _PROFILE_MARGIN:
                return float(bound)
            bound = changed[index]
        return float(np.copysign(np.inf, bound))

    def _solve_optimal_policy(self, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
        likelihood = self.likelihood
        return likelihood.mdp.solve_optimal_policy(self.features @ weights, likelihood.gamma, start)

    def _compute_optimal_loss(self, policy: np.ndarray) -> float:
        with np.errstate(divide="ignore"):
            return self.likelihood.choices.fit_noise(np.log(policy[self.likelihood.rows]))[1]


def simplify_reward(candidate: RewardCandidate, baseline_loss: float) -> RewardCandidate:
    """Remove terms while the MDL score falls, or the optimal policy stays that of `candidate`."""
    reference, patterns = candidate, candidate.likelihood.basis.patterns

    def can_replace(simpler: RewardCandidate) -> bool:
        is_shorter = simpler.mdl_score <= candidate.mdl_score
        return is_shorter or simpler.matches_optimum(reference, baseline_loss)

    while simpler := next(filter(can_replace, candidate.iter_simplifications()), None):
        candidate = simpler
    rules = tuple(_negate_common_rule(rule, patterns) for rule in candidate.rules)
    if rules != candidate.rules:
        candidate = candidate.replace_rules(rules)
    # A step cost that only sharpens the policy may end episodes early under other dynamics.
    if candidate.intercepts == "shared" and rules and candidate.likelihood.mdp.can_terminate:
        simpler = replace(candidate.replace_rules(rules), intercepts="none")
        return simpler if can_replace(simpler) else candidate
    return candidate


def _negate_common_rule(rule: Rule, patterns: Patterns) -> Rule:
    """Negate a state rule of one literal that holds in most states. The intercept compensates."""
    if rule.action not in (STATE, NEXT_STATE) or len(rule.literals) > 1 or rule.per_unit:
        return rule
    (literal,) = rule.literals
    is_common = patterns.evaluate_literal(literal)[patterns.mask_action(rule.action)].mean() > 0.5
    return Rule(rule.action, [replace(literal, positive=literal.positive != bool(is_common))])

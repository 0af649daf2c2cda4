"""Measure each rule on a log: how often it was followed, and which outcomes came after."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

from logic_envs import Facts
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.data.tables.goals import Outcome
from logic_reward.metrics.assessment import TAIL_PROBABILITY, compute_mean_interval
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.linear import get_linear_term
from logic_reward.rules.rule import Literal, Rule
from logic_reward.rules.text.formatting import round_weight
from logic_reward.rules.tree import Effect, MatchedComparison, Node, Support, Tree

# Importances are computed for every tree size, so they use a sample of (row, action) pairs.
_MAX_IMPORTANCE_PAIRS = 50_000
# A head is selected among many candidates, so its intervals are wider and must not overlap.
_HEAD_TAIL_PROBABILITY, _MIN_LIFT = 0.005, 0.1


@dataclass(frozen=True, eq=False)
class RuleStatistics:
    """Computes the statistics of rules on a log.

    Attributes:
        decisions: The N decisions of the log.
        units: `[N]` indices of the clusters of rows that are independent of each other.
        outcomes: The outcomes of the goal and then of its parts, if there is a goal.
    """

    decisions: DecisionDataset
    units: np.ndarray
    outcomes: tuple[Outcome, ...] = ()

    def measure_trees(self, trees: Collection[Tree]) -> list[Tree]:
        """Return `trees` with each rule's share, support and head."""
        rules = list(dict.fromkeys(rule for tree in trees for rule in tree.rules))
        active = np.empty((len(self._rows), len(rules)), dtype=bool, order="F")
        for index, rule in enumerate(rules):
            active[:, index] = self._mask_active(rule)
        # Rows with equal activations are interchangeable in a matched comparison.
        row_pattern = _index_rows(active)
        _, first_rows, counts = np.unique(row_pattern, return_index=True, return_counts=True)
        nodes, totals = {}, {}
        for rule, is_active in zip(rules, active.T, strict=True):
            responses = self._get_responses(rule)
            nodes[rule] = self._measure_rule(rule, is_active, responses)
            totals[rule] = np.bincount(row_pattern, responses)

        def measure_tree(tree: Tree) -> Iterator[Node]:
            patterns = active[first_rows][:, [rules.index(rule) for rule in tree.rules]]
            importances = compute_importances(tree, self._sample)
            for index, (node, importance) in enumerate(zip(tree, importances, strict=True)):
                measured = nodes[node.rule]
                matched = compare_matched(patterns, index, totals[node.rule] / counts, counts)
                support = measured.support and replace(
                    measured.support, matched=matched, importance=importance
                )
                yield replace(
                    measured, weight=node.weight, other_weights=node.other_weights, support=support
                )

        return [replace(tree, nodes=tuple(measure_tree(tree))) for tree in trees]

    @cached_property
    def _batch(self) -> DecisionBatch:
        (batch,) = self.decisions.batches
        return batch

    @cached_property
    def _is_counted(self) -> np.ndarray:
        """The `[N, m]` mask of available alternatives or, without alternatives, `[N, 1]` ones."""
        facts = self._batch.facts
        return facts.legal if facts.object_count else np.ones((len(facts), 1), dtype=bool)

    @cached_property
    def _rows(self) -> np.ndarray:
        """The decision of each entry that `_is_counted` selects."""
        return self._is_counted.nonzero()[0]

    @cached_property
    def _sample(self) -> DecisionBatch:
        stride = 1 + self._batch.facts.legal.size // _MAX_IMPORTANCE_PAIRS
        rows = np.random.default_rng(0).permutation(len(self._batch))
        return self._batch.take(rows[::stride])

    def _select_counted(self, values: np.ndarray) -> np.ndarray:
        shaped = values.reshape(len(self._batch), -1)
        return np.broadcast_to(shaped, self._is_counted.shape)[self._is_counted]

    def _mask_active(self, rule: Rule) -> np.ndarray:
        """Mask the entries where the conditions hold and any term is above its median there."""
        facts = self._batch.facts
        conditions = (literal for literal in rule.literals if not literal.atom.numeric)
        holds = self._select_counted(_multiply_literals(conditions, facts)) != 0
        if not (rule.per_unit and holds.any()):
            return holds
        values = self._select_counted(facts[rule.per_unit.name])
        median = np.median(values[holds])
        return holds & (values > median if values[holds].max() > median else values == median)

    def _get_responses(self, rule: Rule) -> np.ndarray:
        """Return the numeric action of each entry, or whether it took the action of `rule`."""
        actions = self._batch.actions
        if isinstance(self.decisions.distribution, Gaussian):
            return actions[:, 0]
        if rule.action.arguments:
            return self._is_counted.nonzero()[1] == actions[self._rows]
        names = [schema.name for schema in self.decisions.vocabulary.schemas]
        return actions == names.index(rule.action.name)

    def _measure_rule(self, rule: Rule, is_active: np.ndarray, responses: np.ndarray) -> Node:
        is_numeric, units = responses.dtype != bool, self.units[self._rows[is_active]]
        followed = self._rows[is_active if is_numeric else is_active & responses]
        support = Support(
            decisions=int(is_active.sum()),
            followed=len(followed),
            episodes=len(np.unique(self.decisions.episode[followed])),
            interval=(0.0, 0.0),
            elsewhere=None if is_active.all() else float(responses[~is_active].mean()),
            goal=None,
            term_range=self._compute_term_range(rule),
        )
        node = Node(rule, 0.0, len(followed) / len(self._batch))
        if is_numeric:
            values = responses[is_active]
            mean = float(values.sum() / max(len(values), 1))
            interval = len(values) and compute_mean_interval(values, units, np.ones(len(values)))
            support = replace(support, mean_action=mean, interval=interval or (mean, mean))
            return replace(node, support=support)
        is_followed, is_ignored = np.zeros((2, len(self._batch)), dtype=bool)
        is_ignored[self._rows[is_active]] = is_followed[followed] = True
        goal, head = self._find_effects(is_followed, is_ignored & ~is_followed)
        interval = compute_rate_interval(responses[is_active], units)
        return replace(node, effect=head, support=replace(support, interval=interval, goal=goal))

    def _compute_term_range(self, rule: Rule) -> tuple[float, float] | None:
        atom, facts = rule.per_unit, self._batch.facts
        if not (term := atom and get_linear_term(facts.vocabulary.predicates[atom.name].label)):
            return None
        values = self._select_counted(term.form.evaluate(facts.observations))
        if not len(values := values[np.isfinite(values)]):
            return None
        low, high = map(round_weight, np.percentile(values, [1, 99]))
        return low, high

    def _find_effects(
        self, followed: np.ndarray, ignored: np.ndarray
    ) -> tuple[Effect | None, Effect | None]:
        """Return the association with the goal, and the strongest significant association."""
        effects = [_compute_association(outcome, followed, ignored) for outcome in self.outcomes]
        heads = [
            effect
            for effect, outcome in zip(effects, self.outcomes, strict=True)
            if effect and self._is_significant(effect, outcome, followed, ignored)
        ]
        head = max(heads, key=lambda effect: effect.follows - effect.base_rate, default=None)
        return effects[0] if effects else None, head

    def _is_significant(
        self, effect: Effect, outcome: Outcome, followed: np.ndarray, ignored: np.ndarray
    ) -> bool:
        if effect.follows - effect.base_rate < _MIN_LIFT:
            return False
        (low, _), (_, high) = (
            compute_rate_interval(outcome.followed[rows], self.units[rows], _HEAD_TAIL_PROBABILITY)
            for rows in (followed & outcome.counts, ignored & outcome.counts)
        )
        return low > high


def compute_importances(tree: Tree, batch: DecisionBatch) -> Iterator[float]:
    """Yield each rule's increase in log-loss when its activation is replaced by its mean."""
    scores = score_actions(tree, batch.facts)

    def compute_loss(changed_scores: np.ndarray) -> float:
        losses = -tree.distribution.log_prob(changed_scores, batch.actions)
        return float(np.average(losses, weights=batch.sample_weight))

    loss = compute_loss(scores)
    for node in tree:
        activations = _multiply_literals(node.rule.literals, batch.facts)
        weights = [node.weights.get(name, 0.0) for name in tree.actions]
        yield max(compute_loss(scores - (activations - activations.mean()) * weights) - loss, 0.0)


def compare_matched(
    active: np.ndarray, index: int, responses: np.ndarray, counts: np.ndarray
) -> MatchedComparison | None:
    """Compare an action's rate with and without one rule, within strata of the other rules.

    This is direct standardisation to the rows in which the rule fires. The result is None if no
    stratum has rows of both kinds.

    Args:
        active: `[P, rules]` whether each rule of a tree fires in each distinct row.
        index: The rule to compare.
        responses: `[P]` the rate of that rule's action in the row, or the mean numeric action.
        counts: `[P]` the number of decisions that each row stands for.
    """
    is_active = active[:, index]
    # A rule for another action may have the same conditions, and would leave no control rows.
    stratum = _index_rows(active[:, (active != is_active[:, None]).any(axis=0)])
    size, total, control_size, control_total = (
        np.bincount(stratum, counts * mask * values)
        for mask in (is_active, ~is_active)
        for values in (1, responses)
    )
    is_matched = control_size > 0
    if not (count := size[is_matched].sum()):
        return None
    control_rates = control_total[is_matched] / control_size[is_matched]
    return MatchedComparison(
        decisions=int(count),
        rate=float(total[is_matched].sum() / count),
        control_rate=float(size[is_matched] @ control_rates / count),
    )


def compute_rate_interval(
    hits: np.ndarray, units: np.ndarray, tail: float = TAIL_PROBABILITY
) -> tuple[float, float]:
    """Return a confidence interval for the rate of `[n]` booleans in the clusters `units`.

    It is the exact binomial interval at the effective sample size (Korn and Graubard 1998).
    """
    cluster_count = np.count_nonzero(np.bincount(units))
    if cluster_count < 2:
        return 0.0, 1.0
    rate, effective_size = hits.mean(), cluster_count
    if 0 < rate < 1:
        variance = (np.bincount(units, hits - rate) ** 2).sum() / len(hits) ** 2
        variance *= cluster_count / (cluster_count - 1)
        correction = (ndtri(tail) / stdtrit(cluster_count - 1, tail)) ** 2
        effective_size = rate * (1 - rate) / max(variance, 1e-300) * correction
    successes, failures = np.array([rate, 1 - rate]) * min(effective_size, len(hits))
    low = betaincinv(successes, failures + 1, tail) if successes else 0
    return float(low), float(betaincinv(successes + 1, failures, 1 - tail) if failures else 1)


def _multiply_literals(literals: Iterable[Literal], facts: Facts) -> np.ndarray:
    """Return the product of the literals' values: `[N, m]` if one reads X, and else `[N, 1]`."""
    product = np.ones((len(facts), 1))
    for literal in literals:
        values = facts[literal.atom.name].reshape(len(facts), -1)
        product = product * (values if literal.positive else values == 0)
    return product


def _index_rows(active: np.ndarray) -> np.ndarray:
    """Return `[n]` indices that are equal where the rows of `active` are equal."""
    indices = np.zeros(len(active), dtype=np.int64)
    for column in np.packbits(active, axis=1).T:
        indices = pd.factorize(indices * 256 + column)[0]
    return indices


def _compute_association(
    outcome: Outcome, followed: np.ndarray, ignored: np.ndarray
) -> Effect | None:
    """Return the outcome's rate with and without the action, where the rule fired."""
    treated, control = (outcome.followed[rows & outcome.counts] for rows in (followed, ignored))
    if not len(treated) or not len(control):
        return None
    return Effect(outcome.head, float(treated.mean()), float(control.mean()))

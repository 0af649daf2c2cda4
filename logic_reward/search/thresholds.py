"""Move each threshold from the search's grid to the roundest value that fits as well."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from logic_reward.data.choice_sets import ChoiceSets, build_choice_sets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.tables.predicates import extend_vocabulary
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.evaluate import compute_activations, iter_action_activations, score_patterns
from logic_reward.rules.predicates.columns import ColumnTest, find_shortest_decimal
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import SEARCH_CONFIG, Constraints

# Thresholds within this share of their rule's gain fit equally well, up to this many nats.
_RELATIVE_TOLERANCE, _MAX_TOLERANCE = 0.02, 6.0


class ThresholdRefiner:
    """Rewrites an env's rules with refined thresholds, and adds those to `vocabulary`.

    Args:
        dataset: Decisions of one shape, whose actions have no arguments.
        constraints: Pinned rules stay as they are, and a banned threshold is never made.
    """

    def __init__(self, dataset: DecisionDataset, constraints: Constraints) -> None:
        self._dataset = dataset
        self.vocabulary = dataset.vocabulary
        self._refined = {rule: rule for rule in constraints.pins}
        self._bans = constraints.bans

    def refine_rules(self, tree: Tree) -> list[Rule]:
        """A rule is refined given the first tree that has it, and is then the same in all trees."""
        if new := [node for node in tree if node.rule not in self._refined]:
            choice_sets = build_choice_sets(
                self._dataset.replace_vocabulary(self.vocabulary), tree.atoms
            )
            scores = score_patterns(tree, choice_sets.patterns)
            for node in new:
                self._refined[node.rule] = self._refine_rule(node, choice_sets, scores, tree.noise)
        return [self._refined[rule] for rule in tree.rules]

    def _refine_rule(
        self, node: Node, choice_sets: ChoiceSets, scores: np.ndarray, noise: float
    ) -> Rule:
        tests = {
            literal: test
            for literal in node.rule.literals
            if isinstance(test := self.vocabulary.predicates[literal.atom.name].label, ColumnTest)
            and test.kind in ("above", "below")
        }
        if not tests:
            return node.rule
        rule, gains = node.rule, _compute_activation_gains(node, choice_sets, scores, noise)
        legal_rows, pattern = choice_sets.get_action_rows(rule.action)
        for literal, test in tests.items():
            (active,) = iter_action_activations(
                [node.rule.remove_literal(literal)], choice_sets.patterns
            )
            rows = legal_rows[active[pattern]]
            values = test.column.read(self._dataset.batches[0].facts.observations)
            complete = not np.isnan(values).any()
            test, positive = refine_test(
                test, literal.positive, values[rows], gains[rows], self._bans, complete=complete
            )
            predicate = test.predicate(complete=complete)
            self.vocabulary = extend_vocabulary(self.vocabulary, [predicate])
            refined = Literal(Atom(predicate.name, negation=predicate.negation), positive)
            rule = rule.remove_literal(literal).add_literal(refined)
        return rule


def refine_test(
    test: ColumnTest,
    positive: bool,
    values: np.ndarray,
    gains: np.ndarray,
    bans: frozenset[str],
    design_effect: float = 1.0,
    *,
    complete: bool = False,
) -> tuple[ColumnTest, bool]:
    """Return the test and the sign of the literal that has the best round threshold.

    Args:
        test: An `above` or a `below` test.
        positive: Whether the literal is the test, or its negation.
        values: The column's values in the rows where the rule's other literals hold.
        gains: The fall in loss if the rule is active in each of those rows.
        design_effect: Multiplies the gain that is required to move the threshold.
        bans: The names of tests that must not be made.
        complete: Whether the column never has a missing value.
    """
    is_missing = np.isnan(values)
    is_upper = (test.kind == "above") == positive
    # A complete column has only `x > 2` and its negation.
    includes_missing = (
        not is_upper if complete else bool(gains[is_missing].sum() > SEARCH_CONFIG.min_gain)
    )
    # `x >= 2 or not measured` is written as the negation of `x < 2`.
    kind, sign = ("above", 1) if is_upper != includes_missing else ("below", -1)
    signed_gains = gains[~is_missing] * (-1 if includes_missing else 1)
    threshold = _find_threshold(
        sign * values[~is_missing], signed_gains, sign * test.value, design_effect
    )
    if threshold is not None:
        refined = replace(test, kind=kind, value=sign * threshold)
        if refined.predicate().name not in bans:
            return refined, not includes_missing
    return test, positive


def _compute_activation_gains(
    node: Node, choice_sets: ChoiceSets, scores: np.ndarray, noise: float
) -> np.ndarray:
    """Return the `[N]` falls in loss if the rule is active in a decision, against inactive."""
    active, always = compute_activations(
        [node.rule, Rule(node.rule.action)], choice_sets.patterns
    ).T
    both = np.array([scores - node.weight * active, scores + node.weight * (always - active)])
    without, with_rule = ChoiceLikelihood().compute_losses(choice_sets, both, np.full(2, noise))
    return without - with_rule


def _find_threshold(
    values: np.ndarray, gains: np.ndarray, current: float, design_effect: float
) -> float | None:
    """Return the roundest threshold above which the gains have nearly their maximum sum."""
    distinct, inverse = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return None
    sums = np.cumsum(np.bincount(inverse, gains)[::-1])[::-1][1:]
    tolerance = _RELATIVE_TOLERANCE * np.abs(sums).max()
    tolerance = np.clip(tolerance, SEARCH_CONFIG.min_gain, _MAX_TOLERANCE)
    # One of many thresholds is always best by chance, so the current one stays if it is close.
    index = np.clip(np.searchsorted(distinct, current, side="right") - 1, 0, len(sums) - 1)
    if sums[index] < sums.max() - tolerance * design_effect:
        index = sums.argmax()
    worse = np.flatnonzero(sums < min(sums[index], sums.max() - tolerance))
    first, last = (
        worse[worse < index].max(initial=-1) + 1,
        worse[worse > index].min(initial=len(sums)),
    )
    return find_shortest_decimal(distinct[first], distinct[last])

"""Score other tests and thresholds for one rule exactly, with its term and all weights fixed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from logic_reward.objectives.design import Design
from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.rule import Literal, Rule
from logic_reward.search.evaluator import FittedRuleSet
from logic_reward.search.tables.evaluator import TableEvaluator
from logic_reward.search.tables.features import Conditions
from logic_reward.search.thresholds import refine_test


class RuleEditor:
    """Holds each row's gain from the rule of `fitted` that has the literals `conditions`.

    Args:
        evaluator: Supplies the loss.
        fitted: The rule set.
        conditions: Identify the rule.
        scores: Those of `fitted`, if they have been computed already.
    """

    def __init__(
        self,
        evaluator: TableEvaluator,
        fitted: FittedRuleSet,
        conditions: Conditions,
        scores: np.ndarray | None = None,
    ) -> None:
        self._evaluator, self.conditions = evaluator, conditions
        pairs = zip(fitted.rules, fitted.weights, strict=True)
        self._weights = {
            rule.action: weight for rule, weight in pairs if rule.literals == conditions
        }
        scores = evaluator.compute_scores(fitted) if scores is None else scores
        tests, term = split_term(conditions)
        columns = [evaluator.build_column(Rule(action, term)) for action in self._weights]
        sign = 1 - np.float32(2) * evaluator.compute_activations(tests)
        design = Design(columns, evaluator.shape)
        change = sign * design.compute_scores(np.array([*self._weights.values()]))
        # With alternatives, the rule is switched for one at a time.
        has_alternatives = evaluator.features.has_alternatives
        masks = np.eye(len(scores), dtype=bool)[:, :, None] if has_alternatives else [True]
        before, *switched = (
            evaluator.loss.compute_losses(scores + mask * change, fitted.noise)
            for mask in (False, *masks)
        )
        self._row_gains = (before - np.array(switched)) * sign
        """`[1 or A, D]`: the fall in loss where the tests hold, against where they do not."""

    def mask_gains(self, conditions: Conditions) -> np.ndarray:
        """Return the rows' gains, which are 0 where a test of `conditions` fails."""
        return self._row_gains * self._evaluator.compute_activations(split_term(conditions)[0])

    def compute_gain(self, conditions: Conditions) -> float:
        """Return the rule's gain in MDL score if it had the literals `conditions`."""
        evaluator = self._evaluator
        for action, weight in self._weights.items():
            if not evaluator.find_sign(Rule(action, conditions)) * weight >= 0:
                return -np.inf
        return self.mask_gains(conditions).sum() - evaluator.compute_condition_cost(conditions)

    def refine_thresholds(self, conditions: Conditions) -> Conditions:
        """Move each threshold in turn to the roundest value that fits best."""
        evaluator, features = self._evaluator, self._evaluator.features
        rule, bans = Rule(evaluator.outputs.actions[0], conditions), evaluator.constraints.bans
        for literal in conditions:
            test = features.predicates[literal.atom.name].label
            if isinstance(test, ColumnTest) and test.kind in ("above", "below"):
                others, (levels, codes) = (
                    rule.remove_literal(literal),
                    features.get_levels(test.column),
                )
                is_active = evaluator.compute_activations(split_term(others.literals)[0])
                codes, is_active, gains = np.broadcast_arrays(
                    codes.take(evaluator.rows, axis=-1), is_active, self._row_gains
                )
                codes = codes[is_active]
                is_present = np.bincount(codes, minlength=len(levels)) > 0
                sums = np.bincount(codes, gains[is_active], len(levels))[is_present]
                test, positive = refine_test(
                    test,
                    literal.positive,
                    levels[is_present],
                    sums,
                    bans,
                    1 + evaluator.costs.excess,
                )
                refined = Literal(features.add_predicate(test.predicate()), positive)
                rule = others.add_literal(refined) if others.can_add(refined) else rule
        return rule.literals


def split_term(conditions: Conditions) -> tuple[Conditions, Conditions]:
    """Return a rule's tests, and its term if it has one."""
    count = sum(not literal.atom.numeric for literal in conditions)
    return conditions[:count], conditions[count:]


def list_bases(conditions: Conditions) -> list[Conditions]:
    """Return `conditions`, and `conditions` without each of its tests."""
    tests = split_term(conditions)[0]
    return [conditions, *(tuple(item for item in conditions if item != test) for test in tests)]


def extend_bases(
    evaluator: TableEvaluator, editors: Sequence[RuleEditor]
) -> list[list[Conditions]]:
    """Return each rule's bases, and each of them with its best further test."""
    variants = {editor: [*filter(None, list_bases(editor.conditions))] for editor in editors}
    bases = [(editor, base) for editor in editors for base in list_bases(editor.conditions)]
    gains = np.array([editor.mask_gains(base) for editor, base in bases], np.float32)
    for matrix in evaluator.matrices if bases else ():
        atoms = matrix.atoms
        sums = matrix.sum_by_literal(matrix.sum_by_cell(gains))
        sums[:, :, matrix.is_term | matrix.is_barred] = -np.inf
        for (editor, base), literal_sums in zip(bases, sums, strict=True):
            is_negated, index = divmod(int(literal_sums.argmax()), len(atoms))
            rule = Rule(evaluator.outputs.actions[0], base)
            literal = Literal(atoms[index], not is_negated)
            is_short = len(base) < evaluator.constraints.max_literals
            if is_short and rule.can_add(literal) and literal_sums.max() > -np.inf:
                variants[editor].append(rule.add_literal(literal).literals)
    return [found or [editor.conditions] for editor, found in variants.items()]

"""The statistics that describe a decoding step's options.

No feature depends on a name, so one network serves every vocabulary.
"""

from __future__ import annotations

import numpy as np

from logic_reward.rules.rule import Rule
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet
from logic_reward.search.gain import GainEstimator
from logic_reward.search.generator.config import GENERATOR_CONFIG

FEATURE_COUNT = 28
GAIN_FEATURE = 5
"""The first feature of a rule, which rises with its gain. Those before it describe the step."""

# The shipped weights depend on these values.
_FIRST_INTERACTION_FEATURE = 20
_SCALING_ITERATIONS, _NOISE, _PSEUDOCOUNT = 5, 0.1, 0.5


class OptionEncoder:
    """Lists and describes the options for the rule that follows `fitted`."""

    def __init__(self, evaluator: CandidateEvaluator, fitted: FittedRuleSet) -> None:
        self._evaluator, self._fitted = evaluator, fitted
        self.estimator = GainEstimator.from_rule_set(evaluator, fitted)
        sets, scores = evaluator.choice_sets, evaluator.compute_scores(fitted)
        self._weight = sets.sample_weight * evaluator.objective.mask_positive_examples(sets)
        # How often each pattern was chosen, and how often a uniform policy would choose it.
        self._chosen = np.bincount(sets.chosen, self._weight, len(sets.patterns))
        self._uniform = sets.pattern_counts.T @ (self._weight / sets.action_counts)
        self._odds = np.exp(np.maximum(scores - scores.max(), -50))
        self._earlier = self._mask_active(*fitted.rules)

    def encode_options(self, rule: Rule | None) -> tuple[list[Rule | None], np.ndarray]:
        """Return `rule` and its best extensions, with their `[options, FEATURE_COUNT]` features."""
        estimator, count = self.estimator, GENERATOR_CONFIG.option_count
        base_rules = [rule] if rule else estimator.list_empty_rules()
        extensions = estimator.extend_rules(base_rules, count)[:count]
        features = np.zeros((1 + len(extensions), FEATURE_COUNT), dtype=np.float32)
        features[:, :4] = (
            len(rule.literals) if rule else 0,
            np.log1p(len(self._fitted)),
            np.log1p(abs(self._fitted.loss) / self._evaluator.rule_cost) / 4,
            estimator.is_exact,
        )
        features[0, 4] = 1
        if rules := [rule, *extensions] if rule else extensions:
            described = self._describe_rules(rules, has_open_rule=bool(rule))
            features[-len(rules) :, GAIN_FEATURE:_FIRST_INTERACTION_FEATURE] = described
        if rule and extensions:
            features[1:, _FIRST_INTERACTION_FEATURE:] = self._describe_interactions(
                rule, extensions
            )
        return [rule, *extensions], features

    def _describe_rules(self, rules: list[Rule], *, has_open_rule: bool) -> np.ndarray:
        """Return each rule's gain, coverage and overlap, also relative to the open rule."""
        cost, is_active = self._evaluator.literal_cost, self._mask_active(*rules)
        gain = np.array([self.estimator.gains[rule] for rule in rules]) / cost
        own, extended = self.estimator.look_ahead(rules) / cost
        chosen, uniform = np.array([self._chosen, self._uniform]) @ is_active + _PSEUDOCOUNT
        shared, total = (is_active.T * self._uniform) @ self._earlier, self._weight.sum() + 1
        base_gain, base_chosen, base_uniform = (
            (gain[0], chosen[0], uniform[0]) if has_open_rule else (0, total, total)
        )
        used = {literal.atom for rule in self._fitted.rules for literal in rule.literals}
        logarithms = [
            *np.arcsinh([gain, gain - base_gain, gain - gain.max(), extended - own]),
            4 * np.arcsinh(gain * cost / chosen),
            *np.log([chosen / total, chosen / uniform, uniform / base_uniform]),
        ]
        ratios = [
            gain / (np.abs(gain).max() + 1),
            *np.array([own, extended]) / (np.abs(extended).max() + 1),
            chosen / base_chosen,
            (shared / uniform[:, None]).max(axis=1, initial=0),
            (shared / (self._uniform @ self._earlier + _PSEUDOCOUNT)).max(axis=1, initial=0),
            [sum(literal.atom in used for literal in rule.literals) for rule in rules],
        ]
        return np.vstack([np.array(logarithms) / 4, *ratios]).T

    def _describe_interactions(self, rule: Rule, extensions: list[Rule]) -> np.ndarray:
        """Return the effects of `rule` without each new literal, and of the literal without it.

        A conjunction also gains where its parts are two separate rules. Only then do the parts
        have effects of their own.
        """
        added = (Rule(rule.action, {*other.literals} - {*rule.literals}) for other in extensions)
        is_action, in_rule, *has_literal = self._mask_active(Rule(rule.action), rule, *added).T
        cells = np.where(is_action, 2 * in_rule + np.array(has_literal), 4)
        effects, counts = self._fit_cell_effects(cells)
        first, second = [3, 2, 1], [2, 0, 0]
        contrasts = effects[:, first] - effects[:, second]
        errors = np.sqrt(1 / counts[:, first] + 1 / counts[:, second])
        logarithms = np.log(counts[:, 1:3] / counts[:, 3:4])
        return np.hstack([contrasts, np.arcsinh(contrasts / errors), logarithms]) / 3

    def _fit_cell_effects(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit a score to each of 5 cells by iterative scaling, for `[K, P]` cell indices.

        Returns:
            The `[K, 5]` scores, and the numbers of deliberate choices in the cells.
        """
        sets = self._evaluator.choice_sets
        is_in_cell = cells[:, None] == np.arange(5)[:, None]
        totals = sets.pattern_counts @ self._odds
        masses = sets.pattern_counts @ (is_in_cell.reshape(-1, len(self._odds)) * self._odds).T
        masses = (masses.T / totals).astype(np.float32).reshape(len(cells), 5, -1)
        is_chosen = is_in_cell[:, :, sets.chosen].astype(np.float32)
        chosen_odds = self._odds[sets.chosen] / totals * sets.action_counts * (1 / _NOISE - 1)
        factors = np.ones((len(cells), 1, 5), dtype=np.float32)
        for _ in range(_SCALING_ITERATIONS):
            normalizers = factors @ masses
            deliberate = (factors @ is_chosen) * chosen_odds.astype(np.float32) / normalizers
            weight = self._weight.astype(np.float32) * deliberate / (1 + deliberate)
            observed = weight @ is_chosen.transpose(0, 2, 1) + _PSEUDOCOUNT
            expected = (weight / normalizers) @ masses.transpose(0, 2, 1) * factors + _PSEUDOCOUNT
            factors = factors * observed / expected
        return np.log(factors[:, 0]), observed[:, 0]

    def _mask_active(self, *rules: Rule) -> np.ndarray:
        """Return the `[P, rules]` mask of the patterns on which each rule has an effect."""
        return self._evaluator.compute_activations(rules) > 0

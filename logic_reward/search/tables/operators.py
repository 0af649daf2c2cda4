"""The refinement operators for a table's rules, which have terms and several weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from logic_reward.deadline import is_past_deadline
from logic_reward.rules.rule import Literal, Rule
from logic_reward.search.config import SEARCH_CONFIG, TABLE_CONFIG
from logic_reward.search.evaluator import get_mdl_score
from logic_reward.search.local_search import search_rules
from logic_reward.search.operators import count_fits, remove_rule
from logic_reward.search.tables.editor import RuleEditor, extend_bases, list_bases, split_term
from logic_reward.search.tables.evaluator import FittedTableRules, TableEvaluator
from logic_reward.search.tables.features import Conditions
from logic_reward.search.tables.score_test import ScoreTest
from logic_reward.search.tables.screen import ConditionScreen

Neighbours = list[FittedTableRules]

_MAX_INITIAL_WEIGHT = 5.0
# Only a set of so few rules gets the moves that look for an exact structure.
_MAX_SMALL_SIZE = 6


def search_table(evaluator: TableEvaluator) -> None:
    """Run the local search. A fit costs more here than in an env, so only the best set moves."""
    operators = [add_rule, edit_rules, add_overriding_rule]
    search_rules(evaluator, operators=operators, proposers=(), size_radius=0)
    best, lags = evaluator.best, frozenset(evaluator.constraints.lagged_columns)
    atoms = [literal.atom for rule in best.rules for literal in rule.literals]
    is_plain = not any(a.numeric for a in atoms) and not np.any(
        evaluator.features.mask_banned_atoms(atoms, lags)
    )
    if len(best) <= _MAX_SMALL_SIZE and not is_plain:
        # Ramps and lags can imitate a conjunction of thresholds, and no single edit undoes that.
        restart = evaluator.copy_without_terms(lags)
        search_rules(restart, operators=operators, proposers=(), size_radius=0)
        for fitted in restart.best_by_size.values():
            evaluator.fit([fitted.rules], fitted)


def extend_path(evaluator: TableEvaluator) -> None:
    """Add rules to the best set while they nearly pay, in place of any larger sets so far.

    The description length keeps out every chance rule, and so also weak rules that would predict.
    """
    current, slack = evaluator.best, evaluator.costs.slack
    path = {size: item for size, item in evaluator.best_by_size.items() if size <= len(current)}
    while len(current) < evaluator.constraints.max_rules:
        previous, (current,) = current, add_rule(evaluator, current) or [current]
        if len(current) <= len(previous):
            break
        path[len(current)] = current
        if current.mdl_score > previous.mdl_score + slack or is_past_deadline():
            break
    evaluator.best_by_size = path


def add_rule(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    """Add the best rule of a beam search. At `max_rules`, then remove the weakest rule."""
    scores = evaluator.compute_scores(current)
    slope, curvature, *_ = evaluator.loss.compute_derivatives(scores, current.noise)
    return _add_best_rule(evaluator, current, scores, slope, curvature)


def add_overriding_rule(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    """Add a rule for rows that the noise explains, which the gradient in `add_rule` omits."""
    scores = evaluator.compute_scores(current)
    residuals = evaluator.loss.compute_residuals(scores, current.noise)
    return _add_best_rule(evaluator, current, scores, *residuals, _MAX_SMALL_SIZE)


def edit_rules(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    """Try each kind of edit in turn. A large set gets fewer rounds, since each is slow."""
    evaluator.edit_count += 1
    if evaluator.edit_count > max(count_fits(current), 2):
        return []
    for operator in (
        _remove_weakest_rule,
        replace_literals,
        simplify_rule,
        merge_rules,
        restate_rules,
    ):
        current = min([current, *operator(evaluator, current)], key=get_mdl_score)
    return [current]


def replace_literals(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    """Make each rule's best edit at once: move thresholds, or add, remove or replace a test."""
    scores = evaluator.compute_scores(current)
    editors = [
        RuleEditor(evaluator, current, rules[0].literals, scores)
        for rules in evaluator.rank_removals(current)
    ]
    edits, gains = {}, {}
    for editor, variants in zip(editors, extend_bases(evaluator, editors), strict=True):
        old, best = editor.conditions, max(variants, key=editor.compute_gain)
        refined = map(editor.refine_thresholds, dict.fromkeys([best, old]))
        best = max(refined, key=editor.compute_gain)
        gain = editor.compute_gain(best) - editor.compute_gain(old)
        if gain > SEARCH_CONFIG.min_gain / 2:
            edits[old], gains[old] = best, gain
    fitted = [_fit_edits(evaluator, current, edits)]
    if len(edits) > 1 and fitted[0].mdl_score >= current.mdl_score:
        first = max(gains, key=gains.__getitem__)
        fitted.append(_fit_edits(evaluator, current, {first: edits[first]}))
    return fitted


def simplify_rule(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    """Fit the simplifications that lose least with fixed weights. A small set gets more."""

    def compute_loss(start: FittedTableRules) -> float:
        return evaluator.loss.compute_total(evaluator.compute_scores(start), start.noise)

    starts = sorted(_iter_simplifications(evaluator, current), key=compute_loss)
    return [
        fitted
        for start in starts[: count_fits(current)]
        for fitted in _fit_from_small_weights(evaluator, start)
    ]


def merge_rules(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    """Replace two strong rules for one action by their conjunction, which their sum can imitate."""
    pairs = zip(current.rules, current.weights, strict=True)
    strong = [r for r, w in pairs if w > _MAX_INITIAL_WEIGHT and not r.per_unit]
    if not evaluator.loss.is_softmax or len(current) > _MAX_SMALL_SIZE:
        return []
    fitted, removable = [], {rule for rules in evaluator.rank_removals(current) for rule in rules}
    for first, second in combinations(filter(removable.__contains__, strong), 2):
        merged = Rule(first.action, (*first.literals, *second.literals))
        is_short = len(merged.literals) <= evaluator.constraints.max_literals
        if first.action == second.action and is_short and not np.isnan(evaluator.find_sign(merged)):
            edits = dict.fromkeys([first.literals, second.literals], merged.literals)
            fitted += _fit_from_small_weights(evaluator, _apply_edits(current, edits))
    return fitted


def restate_rules(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    """Turn a rule against an action, or for the default one, into a rule for another action."""
    if not evaluator.loss.is_softmax or len(current) > _MAX_SMALL_SIZE:
        return []
    weights, fitted = dict(zip(current.rules, current.weights.tolist(), strict=True)), []
    for rules in evaluator.rank_removals(current):
        lead = max(rules, key=lambda rule: abs(weights[rule]))
        weight, is_default = weights[lead], lead.action.name == evaluator.constraints.default_action
        if lead.per_unit or not (weight < 0 or is_default):
            continue
        negations = [[Literal(item.atom, not item.positive)] for item in lead.literals]
        kept = {rule: value for rule, value in weights.items() if rule not in rules}
        for action in (
            evaluator.outputs.actions[: count_fits(current)] if is_default else [lead.action]
        ):
            is_negated = (action == lead.action) == (weight < 0)
            if len(negations) == 1 or not is_negated:
                new = Rule(action, negations[0] if is_negated else lead.literals)
                # The other rules must still override the new one where they hold.
                shifted = {rule: value + abs(weight) * is_default for rule, value in kept.items()}
                start = _replace_weights(current, shifted | {new: abs(weight)})
                for moved in _fit_from_small_weights(evaluator, start):
                    if new in moved.rules:
                        fitted.append(_refine_and_fit(evaluator, moved, new.literals))
    return fitted


def _replace_weights(start: FittedTableRules, weights: dict[Rule, float]) -> FittedTableRules:
    return replace(start, rules=tuple(weights), weights=np.array([*weights.values()]))


def _fit_from_small_weights(evaluator: TableEvaluator, start: FittedTableRules) -> Neighbours:
    """Under strong rules the gradient of a softmax vanishes, so the start is scaled down."""
    excess = np.abs(start.weights / _MAX_INITIAL_WEIGHT).max(initial=1)
    divisor = excess if evaluator.loss.is_softmax else 1
    start = replace(start, weights=start.weights / divisor, intercepts=start.intercepts / divisor)
    # `start` has the score of the set that it was edited from, which bounds a useful loss.
    return evaluator.try_fit(start, start.mdl_score)


def _remove_weakest_rule(evaluator: TableEvaluator, current: FittedTableRules) -> Neighbours:
    return remove_rule(evaluator, current, 1)


def _add_best_rule(
    evaluator: TableEvaluator,
    current: FittedTableRules,
    scores: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    base_count: int = 1,
) -> Neighbours:
    known = current.list_conditions()
    # A rule of the set has no gain left, but its extensions may. The rules take turns.
    bases = sorted(known, key=evaluator.extension_counts.__getitem__)[:base_count]
    evaluator.extension_counts.update(bases)
    screened = ConditionScreen(evaluator, slope, curvature).find_candidates(bases)
    candidates = [c for c in dict.fromkeys([*screened, *evaluator.candidates]) if c not in known]
    test = ScoreTest(evaluator, current, candidates, slope, curvature)
    selections = {conditions: test.select_weights(conditions) for conditions in candidates}
    is_full = len(current) == evaluator.constraints.max_rules

    def compute_priority(conditions: Conditions) -> float:
        """While there is room, short rules come first: a long one often imitates two of them."""
        gain = selections[conditions][1] - evaluator.compute_condition_cost(conditions)
        length = 1 if is_full or gain < 0 else evaluator.features.count_literals(conditions)
        return gain / np.sqrt(length)

    ranked = sorted((c for c in candidates if selections[c][0]), key=compute_priority, reverse=True)
    if not ranked:
        return []
    best, *evaluator.candidates = ranked[: 1 + TABLE_CONFIG.candidate_count // 2]

    def add_candidate(conditions: Conditions) -> FittedTableRules:
        start = test.take_step(selections[conditions][0], scores)
        return _refine_and_fit(evaluator, start, conditions)

    grown = add_candidate(best)
    weights = grown.weights[[rule.literals not in known for rule in grown.rules]]
    if split_term(best)[1] and np.ptp([0, *weights]) > _MAX_INITIAL_WEIGHT:
        # The quadratic model cannot tell a steep ramp from a threshold.
        tests = (conditions for conditions in ranked if not split_term(conditions)[1])
        grown = min([grown, *map(add_candidate, islice(tests, 1))], key=get_mdl_score)
    if not is_full:
        return [grown]
    return remove_rule(evaluator, grown, 1) if grown.mdl_score < current.mdl_score else []


def _iter_simplifications(
    evaluator: TableEvaluator, current: FittedTableRules
) -> Iterator[FittedTableRules]:
    """Yield `current` with one rule simplified.

    It loses a literal or some of its weights, or gets a threshold or the unclipped column for its
    term.
    """
    weights = dict(zip(current.rules, current.weights.tolist(), strict=True))

    def replace_rules(old: Sequence[Rule], new: dict[Rule, float]) -> FittedTableRules:
        return _replace_weights(current, {r: w for r, w in weights.items() if r not in old} | new)

    def replace_conditions(old: Sequence[Rule], new: Conditions) -> FittedTableRules:
        return replace_rules(old, {Rule(rule.action, new): weights[rule] for rule in old})

    for rules in evaluator.rank_removals(current)[: count_fits(current) + 1]:
        tests, term = split_term(conditions := rules[0].literals)
        shorter = [*list_bases(conditions)[1:], tests if term else ()]
        yield from (replace_conditions(rules, base) for base in shorter if base)
        if len(rules) > 1:
            spread = float(np.ptp([0, *(weights[rule] for rule in rules)]))
            yield replace_rules(rules, {max(rules, key=weights.__getitem__): spread})
            yield replace_rules([min(rules, key=lambda rule: abs(weights[rule]))], {})
        if term and (plain := evaluator.features.find_unclipped_term(term[0].atom)):
            unclipped = {Rule(r.action, (*tests, plain[0])): plain[1] * weights[r] for r in rules}
            if not np.isnan([*map(evaluator.find_sign, unclipped)]).any():
                yield replace_rules(rules, unclipped)
        threshold = evaluator.features.convert_term(term[0].atom) if term else None
        if threshold and (tested := Rule(rules[0].action, tests)).can_add(threshold):
            stepped = tested.add_literal(threshold).literals
            editor = RuleEditor(evaluator, replace_conditions(rules, stepped), stepped)
            yield replace_conditions(rules, editor.refine_thresholds(stepped))


def _apply_edits(start: FittedTableRules, edits: dict[Conditions, Conditions]) -> FittedTableRules:
    """Replace the literals of some rules, and keep the weights."""
    rules = (Rule(rule.action, edits.get(rule.literals, rule.literals)) for rule in start.rules)
    return replace(start, rules=tuple(rules))


def _refine_and_fit(
    evaluator: TableEvaluator, start: FittedTableRules, conditions: Conditions
) -> FittedTableRules:
    refined = RuleEditor(evaluator, start, conditions).refine_thresholds(conditions)
    return _fit_edits(evaluator, start, {conditions: refined})


def _fit_edits(
    evaluator: TableEvaluator, start: FittedTableRules, edits: dict[Conditions, Conditions]
) -> FittedTableRules:
    edited = _apply_edits(start, edits)
    return evaluator.fit([edited.rules], edited)[0]

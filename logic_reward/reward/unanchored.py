"""Reward rules without an anchor, by maximum causal entropy.

Choices determine a reward only up to potential-based shaping, and only a reward of the state
keeps its optimal policy under other dynamics (Fu et al. 2018). Rules over the state are therefore
searched first, and rules for actions are added only if the expert's choices require them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from logic_reward.reward.anchor import NotIdentifiedError
from logic_reward.reward.config import CONFIG
from logic_reward.reward.diagnostics import (
    apply_placeholders,
    check_terms,
    compute_placeholders,
    describe_optimal_policy,
)
from logic_reward.reward.likelihood import SoftBellman
from logic_reward.reward.likelihood_search import bootstrap_intervals, search_by_likelihood
from logic_reward.reward.linear import ActionTerms, build_reward_rules, build_state_basis
from logic_reward.reward.mdp import TabularMDP
from logic_reward.reward.policy import TreePolicy
from logic_reward.reward.recovered import RecoveredReward
from logic_reward.reward.simplification import Intercepts, RewardCandidate, simplify_reward
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.tabular import TabularModel
from logic_reward.rules.reward_rules import NEXT_STATE, STATE, RewardRules
from logic_reward.rules.rule import Atom, Rule
from logic_reward.search.config import SEARCH_CONFIG, Constraints
from logic_reward.search.evaluator import RuleSet
from logic_reward.selection.cross_validation import select_by_validation

_MAX_TIED_SETS = 4


def recover_without_anchor(model: TabularModel, constraints: Constraints) -> RecoveredReward:
    """Return the simplest rules that explain the choices, or raise if none does."""
    batch, mdp = model.batch, model.mdp.aggregate_states()
    _check_action_names(batch)
    base_losses = _compute_base_losses(build_unanchored_likelihood(batch, mdp, "intercepts"))
    if model.is_complete:
        candidate, is_optimal = _select_reward(batch, mdp, constraints, base_losses.sum())
        # With known dynamics, even a constant action shows where the expert is heading.
        base_losses, is_validated = -np.log(mdp.uniform_policy[mdp.taken]), True
    else:
        candidate, held_out_loss = _search_log_reward(batch, mdp, constraints, base_losses.sum())
        is_optimal = candidate.is_expert_optimal(base_losses.sum())
        is_validated = held_out_loss < base_losses[batch.held_out].sum()
    gains = base_losses - candidate.step_losses - candidate.description_length / len(batch)
    if not (is_validated and batch.has_significant_gain(gains, np.ones(len(batch), dtype=bool))):
        raise NotIdentifiedError(
            "No reward is identified: no rule over these predicates explains the choices better "
            "than chance or base rates do. Record more, or more varied, decisions, or add the "
            "features that the expert reacts to."
        )
    rules, rewards = _build_rules(batch, candidate, is_optimal)
    # Only counts leave the successors of an action unknown.
    placeholders, placeholder_notes = (
        ({}, ()) if model.is_complete else compute_placeholders(batch, rewards)
    )
    rules = apply_placeholders(rules, placeholders)
    check_terms(rules)
    notes = (
        _describe_identification(candidate, is_optimal),
        _describe_choices(candidate, constraints),
        describe_optimal_policy(batch, mdp, rewards),
        f"Transitions: {model.description}.",
    )
    return RecoveredReward(None, batch.gamma, rules, None, placeholders, notes + placeholder_notes)


def build_unanchored_likelihood(
    batch: TransitionBatch, mdp: TabularMDP, action_terms: ActionTerms
) -> SoftBellman:
    basis = build_state_basis(mdp, action_terms)
    return SoftBellman(mdp, basis, np.ones(len(batch)), batch.gamma, CONFIG.max_noise)


def _check_action_names(batch: TransitionBatch) -> None:
    for name in {STATE.name, NEXT_STATE.name}.intersection(batch.action_names):
        raise ValueError(f"Rename the action {name!r}: reward rules reserve that name.")


def _compute_base_losses(likelihood: SoftBellman) -> np.ndarray:
    """Return the `[N]` losses of a policy that knows only each action schema's rate."""
    solution = replace(likelihood, gamma=0.0).fit(likelihood.basis.build_features(()))
    return likelihood.compute_step_losses(solution.log_policy, solution.noise)


def _select_reward(
    batch: TransitionBatch, mdp: TabularMDP, constraints: Constraints, base_loss: float
) -> tuple[RewardCandidate, bool]:
    """Return a reward of the state if one suffices, and whether the expert is optimal."""

    search = partial(_search_reward, batch, mdp, constraints, base_loss)
    # Intercepts absorb a fixed order of breaking ties, which would otherwise attract rules.
    state_reward = search("intercepts", [])
    start = [state_reward.rules]
    if state_reward.intercepts == "each":
        state_reward = search("none", start)
    if _is_sufficient(state_reward):
        return state_reward, True
    full_reward = search("rules", [*start, state_reward.rules])
    if state_reward.matches_optimum(full_reward, base_loss):
        return state_reward, True
    best = min(state_reward, full_reward, key=lambda candidate: candidate.mdl_score)
    return best, best.is_expert_optimal(base_loss)


def _search_reward(
    batch: TransitionBatch,
    mdp: TabularMDP,
    constraints: Constraints,
    base_loss: float,
    action_terms: ActionTerms,
    start: Sequence[RuleSet],
) -> RewardCandidate:
    """Simplify the rule sets that tie for the best score, and return the best result."""
    likelihood = build_unanchored_likelihood(batch, mdp, action_terms)
    evaluator = search_by_likelihood(
        batch, likelihood, constraints, start, action_terms != "rules", np.ones(len(batch)), ()
    )
    tied: dict[frozenset[Atom], RuleSet] = {}
    for fit in evaluator.rank_rule_sets():
        if fit.mdl_score < evaluator.best.mdl_score + SEARCH_CONFIG.min_gain:
            tied.setdefault(_get_atoms(fit.rules), fit.rules)
    intercepts: Intercepts = "shared" if action_terms == "none" else "each"
    cost = evaluator.compute_description_length
    candidates = [
        simplify_reward(RewardCandidate(likelihood, cost, rules, intercepts), base_loss)
        for rules in islice(tied.values(), _MAX_TIED_SETS)
    ]
    best = min(candidates, key=lambda candidate: candidate.mdl_score)
    best.alternatives.extend(
        rule
        for candidate in candidates
        if candidate.mdl_score < best.mdl_score + SEARCH_CONFIG.min_gain
        for rule in candidate.rules
        if not _get_atoms([rule]) <= _get_atoms(best.rules)
    )
    return best


def _get_atoms(rules: Sequence[Rule]) -> frozenset[Atom]:
    return frozenset(literal.atom for rule in rules for literal in rule.literals)


def _is_sufficient(candidate: RewardCandidate) -> bool:
    """Return whether a reward of the state makes the expert optimal, and not every action."""
    return bool(
        candidate.is_step_optimal.mean() >= 1 - CONFIG.max_error_rate
        and not candidate.optimal_policy.all()
    )


def _search_log_reward(
    batch: TransitionBatch, mdp: TabularMDP, constraints: Constraints, base_loss: float
) -> tuple[RewardCandidate, float]:
    """Return a reward, and the total loss on a validation fold of a search that did not see it.

    The data alone show too little of what other actions do to favour a reward of the state, or to
    repay restarts.
    """
    likelihood = build_unanchored_likelihood(batch, mdp, "rules")
    start = [TreePolicy.fit_pilot(batch).tree.rules[: constraints.max_rules]]
    run_search = partial(search_by_likelihood, batch, likelihood, constraints, start, False)
    selection = select_by_validation(run_search, batch.decisions.folds, max_folds=1)
    cost = selection.evaluator.compute_description_length
    candidate = RewardCandidate(likelihood, cost, selection.fitted.rules, "each")
    held_out_loss = sum(min(map(np.sum, fold.losses.values())) for fold in selection.folds)
    return simplify_reward(candidate, base_loss), held_out_loss


def _build_rules(
    batch: TransitionBatch, candidate: RewardCandidate, is_optimal: bool
) -> tuple[RewardRules, np.ndarray]:
    """Return the rules with their intervals, and their `[R]` rewards."""
    likelihood, features, weights = (
        candidate.likelihood,
        candidate.features,
        candidate.solution.weights,
    )
    if is_optimal:
        scale = np.abs(weights * np.ceil(np.abs(features).max(axis=0).round(6))).max()
        weights, intervals = weights / scale, candidate.compute_weight_ranges() / scale
    else:
        intervals = bootstrap_intervals(batch, likelihood, features, candidate.solution)
    # Each term has at most one free weight. The appended zeros are those of a fixed term.
    index = np.where(candidate.expansion.any(axis=1), candidate.expansion.argmax(axis=1), -1)
    rules = build_reward_rules(
        batch.action_names,
        candidate.rules,
        candidate.term_features[likelihood.mdp.taken],
        np.append(weights, 0)[index],
        np.vstack([intervals, [0, 0]])[index],
    )
    return replace(rules, is_optimal_expert=is_optimal), features @ weights


def _describe_identification(candidate: RewardCandidate, is_optimal: bool) -> str:
    likelihood = candidate.likelihood
    if is_optimal:
        error_rate = 1 - candidate.is_step_optimal.mean()
        text = (
            "Identified: only a set of rewards, since the expert acts optimally"
            + (f" apart from {error_rate:.1%} of its choices" if error_rate else "")
            + ". The scale is arbitrary, and a range holds while the other weights are fixed."
        )
    else:
        text = "Identified: the weights of these terms, in units of the expert's temperature."
        if candidate.solution.noise >= 0.005:
            text += f" {candidate.solution.noise:.0%} of the choices are modelled as random."
    if not likelihood.mdp.can_terminate:
        text += " No episode terminates, so a constant may be added."
    return text


def _describe_choices(candidate: RewardCandidate, constraints: Constraints) -> str:
    text = (
        "Chosen for simplicity: these are the shortest rules found. Any potential-based shaping "
        "of them explains the choices equally well."
    )
    if alternatives := dict.fromkeys(f"`{rule}`" for rule in candidate.alternatives):
        text += f" So do sets with {' or '.join(alternatives)}."
    if len(candidate.rules) == constraints.max_rules:
        text += f" More than max_rules={constraints.max_rules} rules may fit better."
    return text

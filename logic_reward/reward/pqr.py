"""PQR with an anchor: the policy, the Q-function, the reward, then reward rules."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logic_reward.reward.anchor_checks import check_anchor_evidence, check_held_out_choices
from logic_reward.reward.config import CONFIG, RecoverySettings
from logic_reward.reward.diagnostics import (
    apply_placeholders,
    check_terms,
    compute_placeholders,
    describe_optimal_policy,
)
from logic_reward.reward.likelihood import SoftBellman
from logic_reward.reward.likelihood_search import bootstrap_intervals, search_by_likelihood
from logic_reward.reward.linear import build_anchored_basis, build_reward_rules
from logic_reward.reward.mdp import TabularMDP
from logic_reward.reward.policy import NetworkPolicy, Policy, TreePolicy
from logic_reward.reward.recovered import RecoveredReward
from logic_reward.reward.regression_search import fit_by_regression
from logic_reward.reward.sources import SourcePolicy, make_source_policy
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.base import TransitionModel
from logic_reward.reward.transitions.simulated import SimulatedModel
from logic_reward.reward.transitions.tabular import TabularModel
from logic_reward.rules.evaluate import score_patterns
from logic_reward.rules.reward_rules import RewardRules
from logic_reward.search.config import Constraints
from logic_reward.selection.cross_validation import select_by_validation


@dataclass(frozen=True, eq=False)
class PQRResult:
    reward: RecoveredReward
    """The rules and notes, without an estimate."""
    policy: Policy
    step_rewards: np.ndarray
    """`[N]`: Eq. 13 for the observed steps."""
    needs_estimate: bool
    """Whether PQR's estimate is more accurate than the rules."""


def prepare_source(
    batch: TransitionBatch, settings: RecoverySettings, pilot: TreePolicy | None = None
) -> SourcePolicy | None:
    """Return the user's source, or raise if the expert takes the anchor only as noise."""
    source = None if settings.source is None else make_source_policy(settings.source, batch)
    if not settings.trust_anchor and batch.anchor_schema is not None:
        strategy = pilot or TreePolicy.fit_pilot(batch)
        check_anchor_evidence(batch, batch.anchor_schema, strategy.tree, source)
    return source


def run_pqr(
    model: TransitionModel,
    source: SourcePolicy | None,
    settings: RecoverySettings,
    pilot: TreePolicy | None = None,
) -> PQRResult:
    """Estimate the reward, fit rules to it, and check it by re-optimising.

    A `pilot` serves as the policy, and as the start of a shorter search.
    """
    batch, constraints = model.batch, Constraints(max_rules=settings.max_rules)
    listed = model.tabular_model if isinstance(model, SimulatedModel) else model
    listed = listed if isinstance(listed, TabularModel) else None
    mdp, rules = listed.mdp.aggregate_states(batch.anchor) if listed else None, None
    if mdp and len(mdp.legal.state) * len(mdp.legal.patterns) > CONFIG.max_expansion_size:
        listed = mdp = None
    # A small tree suffices where the likelihood gives the rules.
    max_rules = Constraints.max_rules if listed else CONFIG.max_policy_rules
    policy = (
        source
        or pilot
        or select_policy(batch, TreePolicy.fit(batch, max_rules) if settings.rules else None)
    )
    step_rewards = model.compute_rewards(policy, np.ones(len(batch)))
    placeholders, placeholder_notes = compute_placeholders(batch, step_rewards)
    if settings.rules and listed and mdp:
        choices = source.resample_actions(batch) if source else batch
        legal = listed.mdp.legal
        taken = legal.locate_pairs(legal.state[listed.mdp.taken], choices.group.actions)
        resampled = (
            replace(listed.mdp, taken=taken).aggregate_states(batch.anchor) if source else mdp
        )
        rules = _fit_by_likelihood(choices, resampled, policy, constraints, pilot)
    elif settings.rules:
        rules = fit_by_regression(model, policy, step_rewards, constraints)
    if rules is not None:
        rules = apply_placeholders(rules, placeholders)
        check_terms(rules)
    # With counted dynamics the estimate for a source is exact, and rules only approximate it.
    is_exact = source is not None and isinstance(model, TabularModel)
    needs_estimate = rules is None or rules.rejected or is_exact
    if listed and mdp:
        if rules is None or needs_estimate:
            mdp, rewards = listed.mdp, listed.solve_rewards(policy)
        else:
            rewards = _compute_pair_rewards(batch, mdp, rules)
        # A source, not the observed choices, is then the expert.
        if not settings.trust_anchor and source is None:
            check_held_out_choices(batch, mdp, rewards, constraints)
        comparison = describe_optimal_policy(batch, mdp, rewards)
    else:
        comparison = _describe_unlisted_policy(batch, policy)
    notes = (*_describe_anchor(batch, needs_estimate), comparison, *placeholder_notes)
    notes += (f"Transitions: {listed.description}.",) if listed else ()
    rules = rules if rules is None else _fix_anchor_intercept(batch, rules)
    reward = RecoveredReward(batch.anchor, batch.gamma, rules, None, placeholders, notes)
    return PQRResult(reward, policy, step_rewards, needs_estimate)


def select_policy(batch: TransitionBatch, strategy: TreePolicy | None) -> Policy:
    """Prefer the tree, or a network for numeric features, unless the other is clearly better."""
    network = NetworkPolicy.fit(batch)
    if strategy is None:
        return network
    has_numeric_features = any(atom.numeric for atom in batch.choices.sets.patterns.atoms)
    preferred, alternative = (network, strategy) if has_numeric_features else (strategy, network)
    gains = alternative.score_choices(batch.choices) - preferred.score_choices(batch.choices)
    return alternative if batch.has_significant_gain(gains, batch.held_out) else preferred


def _fit_by_likelihood(
    batch: TransitionBatch,
    mdp: TabularMDP,
    policy: Policy,
    constraints: Constraints,
    pilot: TreePolicy | None,
) -> RewardRules:
    """Fit rules, and reject them if `policy` predicts held-out choices significantly better."""
    basis = build_anchored_basis(mdp, batch.get_anchor())
    likelihood = SoftBellman(mdp, basis, np.ones(len(batch)), batch.gamma)
    start = [pilot.tree.rules[: constraints.max_rules]] if pilot else []
    run_search = partial(search_by_likelihood, batch, likelihood, constraints, start, not pilot)
    rules = select_by_validation(run_search, batch.decisions.folds, max_folds=1).fitted.rules
    features = likelihood.basis.build_features(rules)
    solution = likelihood.fit(features)
    intervals = bootstrap_intervals(batch, likelihood, features, solution)
    gains = policy.score_choices(batch.choices) - solution.log_policy[mdp.taken]
    fitted = build_reward_rules(
        batch.action_names, rules, features[mdp.taken], solution.weights, intervals
    )
    rows = batch.held_out | (not policy.is_fitted)
    return replace(
        fitted, rejected=batch.has_significant_gain(gains - CONFIG.rejection_margin, rows)
    )


def _compute_pair_rewards(
    batch: TransitionBatch, mdp: TabularMDP, rules: RewardRules
) -> np.ndarray:
    basis = build_anchored_basis(mdp, batch.get_anchor())
    return basis.matrix @ score_patterns(rules.tree, basis.patterns) + basis.offset


def _fix_anchor_intercept(batch: TransitionBatch, rules: RewardRules) -> RewardRules:
    """Show a constant anchor's known reward as its intercept."""
    index, reward = batch.anchor_schema, batch.get_anchor().reward
    if index is None or callable(reward):
        return rules
    intercepts, intervals = list(rules.tree.intercepts), list(rules.intervals)
    intercepts[index], intervals[index] = (intercepts[index][0], float(reward)), (reward, reward)
    tree = replace(rules.tree, intercepts=tuple(intercepts))
    return replace(rules, tree=tree, intervals=tuple(intervals))


def _describe_anchor(batch: TransitionBatch, is_estimate: bool) -> tuple[str, str]:
    index, reward = batch.anchor_schema, batch.get_anchor().reward
    action = "the anchor of each state" if index is None else repr(batch.action_names[index])
    value = "that of anchor_reward" if callable(reward) else f"{reward:g}"
    identified = (
        f"Identified: the reward, if the expert is soft-optimal and that of {action} is {value}."
    )
    if index is None or callable(reward):
        identified += " There, that replaces the intercept and the rules."
    choice = "nothing" if is_estimate else "these are the shortest rules found that state it"
    return identified, f"Chosen for simplicity: {choice}."


def _describe_unlisted_policy(batch: TransitionBatch, policy: Policy) -> str:
    loss = -policy.score_choices(batch.choices)[batch.held_out].mean()
    uniform_loss = np.log(batch.group.facts.legal_counts[batch.held_out]).mean()
    return (
        "Optimal policy: not computed, since the states cannot be listed. The policy that PQR "
        f"inverts has a held-out log-loss of {loss:.3f}, and random choices {uniform_loss:.3f}."
    )

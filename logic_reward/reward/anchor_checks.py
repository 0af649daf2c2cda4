"""Checks that the anchor identifies a reward, since all values derive from its probability."""

from __future__ import annotations

from numbers import Integral

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from logic_envs import Facts
from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionBatch
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.reward.anchor import (
    Anchor,
    NotIdentifiedError,
    StateFunction,
    get_nullary_actions,
)
from logic_reward.reward.config import CONFIG
from logic_reward.reward.likelihood_search import search_by_likelihood
from logic_reward.reward.linear import build_design_matrix
from logic_reward.reward.mdp import TabularMDP
from logic_reward.reward.policy import Policy
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.unanchored import build_unanchored_likelihood
from logic_reward.rules.tree import Tree
from logic_reward.search.config import Constraints

# Above this rate the noise term models most of the policy, so the test does not apply.
_MAX_NOISE = 0.75
_EPSILON = 1e-12
_INITIAL_NOISE = 0.1
_EXCLUDED_SCORE = -100.0
_REMEDY = (
    "Omit anchor, choose an action that the expert takes deliberately, or record an expert who "
    "does (expert='soft' in logic_envs)."
)


def resolve_anchor(
    action: int | str | StateFunction, reward: float | StateFunction, group: DecisionBatch
) -> Anchor:
    """Return the anchor. Raise unless it is always legal and sometimes taken."""
    facts = group.facts
    name, resolved = ("function", action) if callable(action) else _find_action(action, facts)
    anchor, continues = Anchor(resolved, reward), group.has_successor & ~group.terminated
    rows, index = np.arange(len(group)), anchor.select_actions(facts)
    is_legal_next = group.successors.legal[rows, anchor.select_actions(group.successors)]
    if not (facts.legal[rows, index].all() and is_legal_next[continues].all()):
        raise NotIdentifiedError(f"The anchor {name!r} must be legal in every state. {_REMEDY}")
    taken = group.actions == index
    if not (taken & group.has_successor & (facts.legal.sum(axis=1) > 1)).any():
        raise NotIdentifiedError(
            f"The expert never takes the anchor {name!r} in a state with several legal "
            f"actions and a known successor, so no reward is identified. {_REMEDY}"
        )
    if taken[group.has_successor].all():
        raise NotIdentifiedError(
            f"The expert only ever takes the anchor {name!r}, so the other actions' rewards "
            "are not identified. Record more varied decisions."
        )
    return anchor


def _find_action(action: int | str, facts: Facts) -> tuple[str, int]:
    """Return the name and index of an action without arguments, given either."""
    indices = get_nullary_actions(facts)
    is_index = isinstance(action, Integral) and not isinstance(action, bool)
    for name, index in indices.items():
        if action == (index if is_index else name):
            return name, index
    choices = ", ".join(f"{key!r} ({index})" for key, index in indices.items()) or "none"
    raise ValueError(
        f"The anchor must be an action without arguments, not {action!r}. There are: {choices}."
    )


def check_anchor_evidence(
    batch: TransitionBatch, schema: int, strategy: Tree, source: Policy | None
) -> None:
    """Raise if uniform action noise explains the anchor as well as `strategy` and `source` do."""
    choice_sets = batch.choices.sets.project_onto_rules(strategy.rules)[0]
    noise, loss = _fit_noise_mixture(choice_sets, strategy, schema)
    evidence = loss - _fit_noise_mixture(choice_sets, strategy, None)[1]
    if source:
        log_probability = source.compute_log_probabilities(batch.choices, schema)[1]
        source_probability = np.exp(log_probability)
        noise_probability = noise / batch.choices.sets.action_counts
        ratios = np.where(
            batch.is_non_anchor,
            (1 - source_probability) / np.maximum(1 - noise_probability, _EPSILON),
            source_probability / noise_probability,
        )
        evidence = max(evidence, np.log(ratios + _EPSILON).sum())
    if evidence < CONFIG.min_anchor_evidence and noise <= _MAX_NOISE:
        name = choice_sets.patterns.actions[schema].name
        raise NotIdentifiedError(
            f"The expert takes the anchor {name!r} on {(~batch.is_non_anchor).sum():,} of "
            f"{len(batch):,} steps, but no differently than uniform noise would, so no reward is "
            f"identified. {_REMEDY} If you know that it is deliberate, pass trust_anchor=True "
            "(--trust-anchor)."
        )


def check_held_out_choices(
    batch: TransitionBatch, mdp: TabularMDP, rewards: np.ndarray, constraints: Constraints
) -> None:
    """Raise if a reward without the anchor explains held-out choices clearly better.

    Args:
        batch: The transitions.
        mdp: Their model, with all its states.
        rewards: `[R]`: the reward that was recovered with the anchor, which is re-optimised.
        constraints: The limits on the rules without the anchor.
    """
    losses = -mdp.solve_policy(rewards, batch.gamma)[mdp.taken]
    likelihood = build_unanchored_likelihood(batch, mdp.aggregate_states(), "intercepts")
    evaluator = search_by_likelihood(batch, likelihood, constraints, (), False, ~batch.held_out, ())
    trees = [evaluator.to_tree(evaluator.best)]
    (other_losses,) = evaluator.compute_tree_losses(trees, np.arange(len(batch)))
    if batch.has_significant_gain(losses - other_losses - CONFIG.anchor_margin, batch.held_out):
        raise NotIdentifiedError(
            "The anchor is refused: the policy of its reward does not explain the held-out "
            f"choices. Its log-loss is {losses[batch.held_out].mean():.3f}, and a reward of the "
            f"state, without the anchor, has {other_losses[batch.held_out].mean():.3f}. Omit "
            "anchor, or pass trust_anchor=True (--trust-anchor) to skip this test."
        )


def _fit_noise_mixture(
    choice_sets: ChoiceSets, strategy: Tree, excluded_schema: int | None
) -> tuple[float, float]:
    """Return the best noise rate and its loss, if `excluded_schema` is taken only as noise.

    The weights are refitted too, since small weights with little noise can resemble large weights
    with much noise.
    """
    features = build_design_matrix(strategy.rules, choice_sets.patterns)
    is_excluded = choice_sets.patterns.schema == excluded_schema

    def compute_loss(parameters: np.ndarray) -> float:
        scores = np.where(is_excluded, _EXCLUDED_SCORE, features @ parameters[:-1])
        losses = ChoiceLikelihood().compute_losses(
            choice_sets, scores[None], expit(parameters[-1:])
        )
        return losses[0] @ choice_sets.sample_weight

    weights = [*dict(strategy.intercepts).values(), *(node.weight for node in strategy)]
    result = minimize(compute_loss, [*weights, logit(_INITIAL_NOISE)], method="L-BFGS-B")
    return float(expit(result.x[-1])), result.fun

"""The reward recovery pipelines, for an env and for a table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logic_envs import Vocabulary
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.tables.minimization import get_categories, minimize_vocabulary
from logic_reward.reward.anchor_checks import resolve_anchor
from logic_reward.reward.config import CONFIG, RecoverySettings
from logic_reward.reward.policy import TreePolicy
from logic_reward.reward.pqr import prepare_source, run_pqr, select_policy
from logic_reward.reward.recovered import NetworkEstimate, RecoveredReward
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.base import LearnedModel, TransitionModel
from logic_reward.reward.transitions.binned import build_binned_model
from logic_reward.reward.transitions.selection import (
    Dynamics,
    select_pqr_model,
    select_tabular_model,
)
from logic_reward.reward.unanchored import recover_without_anchor
from logic_reward.search.config import Constraints

_MIN_STEPS = 20
_TABLE_DYNAMICS = Dynamics(has_terminal_states=False)


def recover_from_env(
    decisions: DecisionDataset,
    settings: RecoverySettings,
    dynamics: Dynamics,
    derive_vocabulary: Callable[[np.ndarray], Vocabulary] | None = None,
) -> tuple[RecoveredReward, Vocabulary]:
    """Return the reward, and the vocabulary that it reads.

    Args:
        decisions: The transitions.
        settings: The anchor, the discount and the options.
        dynamics: What else is known about the transitions.
        derive_vocabulary: Derives predicates from observations. An expert avoids the states of
            low reward, so without an anchor the predicates are derived from all listed states.

    Raises:
        TooManyStatesError: If there is no anchor, and the states cannot be listed.
    """
    batch, vocabulary = _build_batch(decisions, settings), decisions.vocabulary
    if batch.anchor is None:
        model = select_tabular_model(batch, dynamics)
        if derive_vocabulary and model.is_complete:
            states, terminal = model.mdp.facts.observations, model.mdp.terminal
            if terminal:
                states = np.concatenate([states, terminal.facts.observations])
            vocabulary = derive_vocabulary(states)
            model = replace(model, mdp=model.mdp.replace_vocabulary(vocabulary))
        return recover_without_anchor(model, Constraints(max_rules=settings.max_rules)), vocabulary
    source = prepare_source(batch, settings)
    # Plain Deep PQR is the baseline that sees only the log.
    dynamics = dynamics if settings.rules else Dynamics(transitions=dynamics.transitions)
    pqr_model = select_pqr_model(batch, dynamics, smooth=source is None)
    result = run_pqr(pqr_model, source, settings)
    if not result.needs_estimate:
        return result.reward, vocabulary
    estimate = pqr_model.build_estimate(result.policy, result.step_rewards)
    return replace(result.reward, estimate=estimate), vocabulary


def recover_from_table(
    decisions: DecisionDataset, settings: RecoverySettings
) -> tuple[RecoveredReward, Vocabulary]:
    """Return a reward that holds no row of the table, and a vocabulary of only what it reads."""
    batch, vocabulary = _build_batch(decisions, settings), decisions.vocabulary
    if batch.anchor is None:
        model = select_tabular_model(batch, _TABLE_DYNAMICS)
        reward = recover_without_anchor(model, Constraints(max_rules=settings.max_rules))
    else:
        pqr_model = select_pqr_model(batch, _TABLE_DYNAMICS, smooth=settings.source is None)
        pilot = TreePolicy.fit_pilot(batch) if _should_bin_states(pqr_model, settings) else None
        source = prepare_source(batch, settings, pilot)
        if pilot:
            pqr_model = build_binned_model(batch, pilot.tree)
            pilot = TreePolicy.fit_pilot(pqr_model.batch)
        result = run_pqr(pqr_model, source, settings, pilot)
        reward, policy, rewards = result.reward, result.policy, result.step_rewards
    used = [] if reward.rules is None else [atom.name for atom in reward.rules.tree.atoms]
    if reward.rules is not None and not reward.rules.rejected:
        return reward, minimize_vocabulary(vocabulary, used).only(used)
    if get_categories(vocabulary.predicates, vocabulary):
        # A network reads every predicate, so PQR is repeated with only the categories in use.
        choices = source.resample_actions(batch) if source else batch
        strategy = TreePolicy.fit(choices, CONFIG.max_policy_rules)
        used += [atom.name for atom in strategy.tree.atoms]
        used += [name for name in vocabulary.predicates if not get_categories([name], vocabulary)]
        vocabulary = minimize_vocabulary(vocabulary, used)
        batch = replace(batch, group=decisions.replace_vocabulary(vocabulary).batches[0])
        policy = source or select_policy(batch, strategy if settings.rules else None)
        pqr_model = select_pqr_model(batch, _TABLE_DYNAMICS, smooth=source is None)
        rewards = pqr_model.compute_rewards(policy, np.ones(len(batch)))
    # A tabular estimate would list the table's states, so a network approximates it.
    return replace(reward, estimate=NetworkEstimate.fit(batch, policy, rewards)), vocabulary


def _should_bin_states(model: TransitionModel, settings: RecoverySettings) -> bool:
    """Networks are slow on a long log. The user's functions, however, cannot read bins."""
    has_functions = any(map(callable, (settings.anchor, settings.anchor_reward)))
    is_long = isinstance(model, LearnedModel) and len(model.batch) > CONFIG.max_unbinned_rows
    return is_long and settings.rules and settings.source is None and not has_functions


def _build_batch(decisions: DecisionDataset, settings: RecoverySettings) -> TransitionBatch:
    if len(decisions.batches) > 1:
        raise ValueError(
            "A reward is recovered from observations of one shape, and these have "
            f"{len(decisions.batches)}. Record one size, or one env with a range of sizes."
        )
    (group,), anchor = decisions.batches, None
    if settings.anchor is not None:
        anchor = resolve_anchor(settings.anchor, settings.anchor_reward, group)
    if len(group) < _MIN_STEPS:
        raise ValueError(f"A reward needs at least {_MIN_STEPS} steps, not {len(group)}.")
    return TransitionBatch(group, anchor, float(settings.gamma), int(settings.seed))

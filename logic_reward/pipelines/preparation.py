"""The steps before a search in an env: validation, the split, pins and bans, and invention."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from logic_reward.data.envs import AnyEnv
from logic_reward.data.trajectories.preparation import Predicates, PreparedInputs, prepare_inputs
from logic_reward.rules.predicates.definitions import add_definitions
from logic_reward.search.config import RuleSettings
from logic_reward.search.invention import invent_predicates
from logic_reward.search.pins import Bans, Pins, add_pinned_predicates, apply_pins_and_bans
from logic_reward.selection.rollout import discount_definitions

# With more episodes, a predicate that the goal depends on gains more than its definition costs.
_MAX_EPISODES_FOR_DISCOUNT = 50


def prepare_training_data(
    env: AnyEnv,
    demonstrations: Any,
    predicates: Predicates,
    settings: RuleSettings,
    *,
    feature_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    pins: Pins = (),
    bans: Bans = (),
    seed: int = 0,
) -> tuple[PreparedInputs, RuleSettings]:
    """Return the data in its final vocabulary, and the settings with the pins and bans parsed."""
    prepared = prepare_inputs(
        env,
        demonstrations,
        predicates,
        feature_names=feature_names,
        action_names=action_names,
        seed=seed,
    )
    vocabulary, decisions = add_pinned_predicates(pins, prepared.vocabulary), prepared.decisions
    settings = apply_pins_and_bans(settings, pins, bans, vocabulary)
    if decisions is not None and vocabulary is not prepared.vocabulary:
        decisions = decisions.replace_vocabulary(vocabulary)
    prepared = replace(
        prepared, vocabulary=vocabulary, decisions=decisions and decisions.assign_folds()
    )
    if settings.invent or prepared.invent:
        prepared = _add_invented_predicates(prepared, settings, seed)
    return prepared, settings


def _add_invented_predicates(
    prepared: PreparedInputs, settings: RuleSettings, seed: int
) -> PreparedInputs:
    if (dataset := prepared.decisions) is None:
        raise ValueError("Predicates are invented from demonstrations, and none were given.")
    if not dataset.distribution.is_single_choice:
        raise ValueError("Predicates can be invented only for a Discrete action space.")
    training = dataset.select_rows(~dataset.folds.is_held_out)
    invented = invent_predicates(training, settings, seed)
    if dataset.is_goal_directed and len(set(dataset.episode)) <= _MAX_EPISODES_FOR_DISCOUNT:
        # These are for the variants that rollouts select among, if the best tree misses the goal.
        invented += invent_predicates(training, discount_definitions(settings), seed)
    vocabulary = add_definitions(prepared.vocabulary, invented)
    return replace(
        prepared, vocabulary=vocabulary, decisions=dataset.replace_vocabulary(vocabulary)
    )

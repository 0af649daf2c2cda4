"""Reconciliation of `LogicAIRL`'s rule settings with those of its reward net."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from logic_envs import Vocabulary
from logic_reward.nets.reward_net import LogicRewardNet
from logic_reward.rules.tree import Tree
from logic_reward.search.config import RuleSettings
from logic_reward.search.pins import apply_pins_and_bans


def merge_settings(settings: RuleSettings, reward_net: LogicRewardNet) -> RuleSettings:
    """Return settings that satisfy both `settings` and the options given to `from_env`."""
    options, defaults = reward_net.energy.options, RuleSettings()
    if settings.invent and not options.get("invent"):
        raise ValueError(
            "settings.invent is True, but the predicates of reward_net and the policy are already "
            "fixed. Create the net with LogicRewardNet.from_env(venv, demonstrations, invent=True)."
        )
    settings = apply_pins_and_bans(settings, settings.pins, settings.bans, reward_net.vocabulary)
    merged: dict[str, Any] = {}
    for name, net_value in options.items():
        value = getattr(settings, name)
        if name == "pins":
            merged[name] = tuple(dict.fromkeys([*net_value, *value]))
        elif name == "bans":
            merged[name] = net_value | value
        elif value in (net_value, getattr(defaults, name)):
            merged[name] = net_value
        elif name in ("max_rules", "max_literals"):
            merged[name] = min(value, net_value)
        else:
            raise ValueError(
                f"settings has {name}={value!r}, but reward_net was created with "
                f"{name}={net_value!r}. Pass {name} to only one of them."
            )
    return replace(settings, **merged)


def check_state_reward_settings(settings: RuleSettings, vocabulary: Vocabulary) -> RuleSettings:
    """Return `settings` with parsed bans, or raise if it has an option that would be ignored."""
    supported, defaults = ("max_rules", "max_literals", "bans"), vars(RuleSettings())
    for name, value in vars(settings).items():
        if name not in supported and value != defaults[name]:
            raise ValueError(
                f"settings has {name}={value!r}, but a LogicShapedRewardNet supports only "
                f"{', '.join(supported)}."
            )
    return apply_pins_and_bans(settings, (), settings.bans, vocabulary)


def is_valid_tree(tree: Tree, settings: RuleSettings) -> bool:
    """Return whether a search under `settings` could have produced `tree`."""
    unpinned = [rule for rule in tree.rules if rule not in settings.pins]
    predicate_names = {literal.atom.name for rule in unpinned for literal in rule.literals}
    size = len(tree)
    if any(rule.per_unit for rule in tree.rules):
        # A condition with a term for each of several actions or features counts once.
        conditions = (
            {literal for literal in rule.literals if not literal.atom.numeric}
            for rule in tree.rules
        )
        size = len({frozenset(condition) for condition in conditions if condition})
    has_one_weight = len({node.weight for node in tree}) <= 1
    return (
        set(settings.pins) <= set(tree.rules)
        and not predicate_names & settings.bans
        and size <= settings.max_rules * settings.top_k
        and all(len(rule.literals) <= settings.max_literals for rule in unpinned)
        and tree.hinge == settings.hinge
        and (has_one_weight or not settings.shared_weight or settings.top_k > 1)
    )

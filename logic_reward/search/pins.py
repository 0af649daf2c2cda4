"""Parse and validate the user's pins and bans."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches

from logic_envs import Vocabulary
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.rule import Rule, list_actions, list_atoms
from logic_reward.rules.text.parsing import add_thresholds, parse_rules
from logic_reward.rules.text.spans import RuleSyntaxError
from logic_reward.search.config import RuleSettings

Pins = str | Rule | Iterable[str | Rule]
Bans = str | Iterable[str]


def apply_pins_and_bans(
    settings: RuleSettings, pins: Pins, bans: Bans, vocabulary: Vocabulary
) -> RuleSettings:
    action_names = [schema.name for schema in vocabulary.schemas]
    if settings.default_action not in (None, *action_names):
        raise ValueError(
            f"default_action must be one of {action_names}, got {settings.default_action!r}."
        )
    return replace(settings, pins=parse_pins(pins, vocabulary), bans=parse_bans(bans, vocabulary))


def add_pinned_predicates(pins: Pins, vocabulary: Vocabulary) -> Vocabulary:
    """Return `vocabulary` with any new thresholds, linear conditions and terms that `pins` use."""
    for pin in _normalize_pins(pins):
        try:
            vocabulary = add_thresholds(str(pin), vocabulary)
        except RuleSyntaxError as error:
            # `parse_pins` validates any other item, since `str` does not quote a rule's names.
            if isinstance(pin, str):
                raise ValueError(f"Cannot pin {pin!r}: {error}") from error
    return vocabulary


def parse_pins(pins: Pins, vocabulary: Vocabulary) -> tuple[Rule, ...]:
    """Return the distinct rules of `pins`, each of which is a Rule or text with one rule a line."""
    return tuple(
        dict.fromkeys(rule for pin in _normalize_pins(pins) for rule in _parse_pin(pin, vocabulary))
    )


def parse_bans(bans: Bans, vocabulary: Vocabulary) -> frozenset[str]:
    """Return the banned predicate names. A ban on a feature covers all of its predicates."""
    predicates_by_alias: dict[str, set[str]] = {}
    for name, predicate in vocabulary.predicates.items():
        features = (test.column.name for test in iter_column_tests(name, vocabulary))
        for alias in filter(None, (name, str(predicate), predicate.negation, *features)):
            predicates_by_alias.setdefault(alias, set()).add(name)
    banned: set[str] = set()
    for ban in [bans] if isinstance(bans, str) else bans:
        if ban not in predicates_by_alias:
            suggestions = get_close_matches(str(ban), predicates_by_alias, n=1)
            raise ValueError(
                f"Cannot ban {ban!r}: {vocabulary.name} has no such predicate or feature."
                + (f" Did you mean {suggestions[0]!r}?" if suggestions else "")
            )
        banned |= predicates_by_alias[ban]
    return frozenset(banned)


def _normalize_pins(pins: Pins) -> Iterable[str | Rule]:
    return [pins] if isinstance(pins, str | Rule) else pins


def _parse_pin(pin: str | Rule, vocabulary: Vocabulary) -> Iterator[Rule]:
    if isinstance(pin, Rule):
        atoms = list_atoms(vocabulary, numeric=True)
        is_known = all(
            literal.atom in atoms and literal.atom.is_bound_by(pin.action)
            for literal in pin.literals
        )
        if not is_known or pin.action not in list_actions(vocabulary):
            raise ValueError(f"Cannot pin `{pin}`: it is not a rule over {vocabulary.name}.")
        yield pin
        return
    if not isinstance(pin, str):
        raise TypeError(f"Each item of pins must be a str or a Rule, got {pin!r}.")
    try:
        rules = parse_rules(pin, vocabulary)
    except RuleSyntaxError as error:
        raise ValueError(f"Cannot pin {pin!r}: {error}") from error
    if not rules:
        raise ValueError(f"Cannot pin {pin!r}: it contains no rule.")
    yield from rules

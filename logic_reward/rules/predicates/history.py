"""Predicates over an episode's earlier actions, and the transitions that a rule allows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.rule import Rule

PREVIOUS, TAKEN = "previous", "taken"
"""The keys, under the action column, of the previous action and of a flag per earlier action."""
STAGES = ("start", "start or continue", "switch to", "continue", "stop or continue", "stop")
_FIRST_DECISION = "first decision"


@dataclass(frozen=True)
class History:
    """Describes the action history that a log's rules may read.

    Attributes:
        column: The name of the log's action column.
        idle: The action that means doing nothing, if there is one.
    """

    column: str
    idle: str | None = None

    def predicates(self, actions: Sequence[str]) -> list[Predicate]:
        previous = Column(f"previous {self.column}", (self.column, PREVIOUS))
        tests = (ColumnTest(previous, "equals", action) for action in actions)
        taken = (
            Predicate(
                self._format_has_been(action),
                0,
                ColumnTest(Column(self.column, (self.column, TAKEN), index), "flag"),
                negation=f"{self.column} has never been {action}",
            )
            for index, action in enumerate(actions)
        )
        first = Predicate(_FIRST_DECISION, 0, ColumnTest(previous, "missing"))
        return [*(test.predicate() for test in tests), first, *taken]

    def get_stage(self, rule: Rule, actions: Sequence[str]) -> str | None:
        """Return the member of `STAGES` that matches the previous actions which `rule` allows.

        The result is None if the rule reads no previous action, or if it allows a mix of them
        and there is no idle action to start from.
        """
        action, before = rule.action.name, self._find_allowed_previous(rule, actions)
        if len(before) > len(actions):
            return None
        if action == self.idle:
            change, changes, stays = "stop", before - {action, None}, before & {action, None}
        else:
            change, changes, stays = "start", before - {action}, before & {action}
        if change == "start" and changes and not before & {self.idle, None, action}:
            return "switch to"
        if not self.idle and changes and (stays or changes != {None}):
            return None
        return f"{change} or continue" if changes and stays else change if changes else "continue"

    def _format_has_been(self, action: str) -> str:
        return f"{self.column} has been {action}"

    def _find_allowed_previous(self, rule: Rule, actions: Sequence[str]) -> set[str | None]:
        """Return the previous actions that `rule` allows. None denotes the start of an episode."""
        holds = {literal.atom.name: literal.positive for literal in rule.literals}
        names: dict[str | None, str] = {a: f"previous {self.column} = {a}" for a in actions}
        names[None] = _FIRST_DECISION
        required = {before for before, name in names.items() if holds.get(name)}
        barred = {before for before, name in names.items() if holds.get(name) is False}
        for action in actions:
            if (taken := holds.get(self._format_has_been(action))) is not None:
                barred.add(None if taken else action)
        return (required or set(names)) - barred

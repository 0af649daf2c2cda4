"""Decompose each step of an episode into the contributions of the rules."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logic_envs import Facts
from logic_envs.core.options import check_integer
from logic_reward.data.dataset import DecisionDataset
from logic_reward.explain.outputs import OutputStep, iter_output_steps
from logic_reward.metrics.episodes import compute_strategy_probabilities
from logic_reward.rules.display import format_frame_html, format_tree_html
from logic_reward.rules.evaluate import compute_activations, score_actions
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.predicates.columns import NOT_MEASURED, ColumnTest
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.rule import Literal, Rule
from logic_reward.rules.text.formatting import format_literal, format_rule
from logic_reward.rules.tree import Tree

_MAX_DISPLAYED_STEPS = 20


@dataclass(frozen=True)
class Contribution:
    """One term of an action's energy. A rule that fires lowers it by its weight times its term."""

    rule: Rule | None
    """The rule, or None for the intercept."""
    energy: float

    def __str__(self) -> str:
        return f"{self.energy + 0.0:>+8.4g}  {format_rule(self.rule) if self.rule else 'intercept'}"


@dataclass(frozen=True)
class Appraisal:
    """The energy terms of one legal action. The action with the lowest energy is preferred."""

    action: int
    """The action's index."""
    name: str
    """The action as printed, such as `move(3,0)`."""
    contributions: tuple[Contribution, ...]
    """The `energy` of the intercept, and of each `rule` that fires."""
    unmet: dict[Rule, tuple[Literal, ...]]
    """Maps each rule for this action schema that does not fire to its false conditions."""
    unmeasured: frozenset[Literal] = frozenset()
    """The false conditions that test a missing value."""

    @property
    def energy(self) -> float:
        """The sum of the contributions."""
        return math.fsum(term.energy for term in self.contributions)

    @property
    def fired(self) -> tuple[Rule, ...]:
        """The rules that fire for the action."""
        rules = (term.rule for term in self.contributions)
        return tuple(rule for rule in rules if rule and rule not in self.unmet)


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One decision, with the best action that has a different score."""

    number: int
    """The step's index in the episode, from 0."""
    chosen: Appraisal
    """The action taken."""
    rival: Appraisal | None
    """The best action with a different score, or None if there is none."""
    tree: Tree
    """The tree that scored the actions."""
    facts: Facts
    """The facts of the step's state."""
    time: str | None = None
    """For a log, the time column's name and value."""
    action_names: Sequence[str] | None = None
    """For a choice among alternatives, the label of each action index."""

    @property
    def fired(self) -> tuple[Rule, ...]:
        """The rules that fire for the action taken."""
        return self.chosen.fired

    def why_not(self, action: int | str) -> str:
        """Compare `action`, given by index or as printed, with the chosen action."""
        index = _find_action_index(self.facts, self.action_names, action)
        if not self.facts.legal[0, index]:
            name = _format_action(self.facts, self.action_names, index)
            return f"{name} is {'not available' if self.tree.from_log else 'illegal'}"
        return _format_comparison(self.chosen, *self.evaluate_actions([index]))

    def evaluate_actions(self, actions: Sequence[int]) -> list[Appraisal]:
        """Return the energy terms of each of the legal action indices `actions`."""
        # Copy the facts, so that the step does not retain the labels that are cached here.
        facts = self.facts.take(slice(None))
        return _evaluate_actions(self.tree, facts, self.action_names, actions)

    def iter_amounts(self) -> Iterator[tuple[str, Rule | None, float]]:
        """Yield (action taken, rule, amount) for each summand of a score. None is the intercept."""
        return ((self.chosen.name, term.rule, -term.energy) for term in self.chosen.contributions)

    def __repr__(self) -> str:
        when = self.time or f"step {self.number}"
        lines = [f"{when}: {self.chosen.name}, energy {self.chosen.energy + 0.0:.4g}"]
        lines += map(str, self.chosen.contributions)
        if self.rival:
            lines += [
                f"  {line}" for line in _format_comparison(self.chosen, self.rival).split("\n")
            ]
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """An episode's most probable tree, and the explanation of each step under it."""

    strategy: int
    """The strategy's index in `Model.strategies`."""
    probabilities: tuple[float, ...]
    """The posterior probability of each strategy, given the whole episode."""
    tree: Tree
    """The tree of that strategy."""
    steps: tuple[Any, ...]
    """A `Step` for each decision in time order, or an `OutputStep` unless it is a single choice."""
    omitted_step_count: int = 0
    """The number of later decisions that are not in `steps`. Only a report omits any."""

    @property
    def subtree(self) -> Tree:
        """The rules that fired for a chosen action, with their ancestors."""
        fired = {rule for step in self.steps for rule in step.fired}
        kept: set[int] = set()
        for index, node in reversed(list(enumerate(self.tree))):
            if node.rule in fired or index in kept:
                kept |= {index, index if node.parent is None else node.parent}
        new_indices: dict[int | None, int] = {old: new for new, old in enumerate(sorted(kept))}
        nodes = (self.tree.nodes[old] for old in sorted(kept))
        return replace(
            self.tree,
            nodes=tuple(replace(node, parent=new_indices.get(node.parent)) for node in nodes),
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each `step` and each `rule` that adds an `amount` to its `action`.

        The intercept has a row too, so the amounts of a step's action sum to its score.
        """
        rows = [
            (step.number, step.time, name, format_rule(rule) if rule else "intercept", amount)
            for step in self.steps
            for name, rule, amount in step.iter_amounts()
        ]
        frame = pd.DataFrame(rows, columns=["step", "time", "action", "rule", "amount"])
        return frame.dropna(axis="columns", how="all")

    def _repr_html_(self) -> str:
        frame = replace(self, steps=self.steps[:_MAX_DISPLAYED_STEPS]).to_frame()
        caption = "What each rule adds to the score of the action taken"
        if len(self.steps) > _MAX_DISPLAYED_STEPS:
            caption += f", in the first {_MAX_DISPLAYED_STEPS} of {len(self.steps):,} steps"
        indexed = frame.set_index(list(frame.columns[:-1]))
        return format_tree_html(self.tree) + format_frame_html(indexed, caption)

    def __repr__(self) -> str:
        shown: object = self.tree
        if self.tree.from_log and self.tree.nodes:
            shown = self.subtree if self.subtree.nodes else "No rule fired for these decisions."
        title = f"strategy {self.strategy}, probability {self.probabilities[self.strategy]:.1%}\n"
        tree = f"{title if len(self.probabilities) > 1 else ''}{shown}"
        return "\n\n".join([tree, *map(str, self.steps)])


def explain(
    strategies: Sequence[tuple[float, Tree]],
    episode: DecisionDataset,
    max_steps: int | None = None,
    action_names: Sequence[Sequence[str]] | None = None,
) -> Explanation:
    """Explain `episode` under the most probable of the (prior, tree) pairs `strategies`.

    The strategy is inferred from all steps, but only the first `max_steps` are explained. For a
    choice among alternatives, `action_names` has the label of each action at each of those steps.
    """
    if (count := len(np.unique(episode.episode))) != 1:
        raise ValueError(f"explain takes one episode, not {count}.")
    probabilities = np.ones(1)
    if len(strategies) > 1:
        (probabilities,) = compute_strategy_probabilities(strategies, episode)
    (group,) = episode.batches
    strategy = int(probabilities.argmax())
    tree = strategies[strategy][1]
    shown = group.take(np.argsort(group.step)[:max_steps])
    steps: tuple[Step | OutputStep, ...]
    if tree.distribution.is_single_choice:
        steps = tuple(
            _explain_step(
                tree,
                shown.facts.take(np.array([row])),
                None if action_names is None else action_names[row],
                int(action),
                int(number),
            )
            for row, (action, number) in enumerate(zip(shown.actions, shown.step, strict=True))
        )
    else:
        steps = tuple(iter_output_steps(tree, shown.facts, shown.actions, shown.step))
    return Explanation(
        strategy, tuple(probabilities.tolist()), tree, steps, len(group) - len(steps)
    )


def _explain_step(
    tree: Tree, facts: Facts, names: Sequence[str] | None, action: int, number: int
) -> Step:
    (scores,) = score_actions(tree, facts)
    others = np.where(scores == scores[action], -np.inf, scores)
    runner_up_indices = [int(others.argmax())] if np.isfinite(others).any() else []
    chosen, *runner_up = _evaluate_actions(tree, facts, names, [action, *runner_up_indices])
    # Copy the facts without their cached labels, which use much memory over a long episode.
    facts = facts.take(slice(None))
    return Step(number, chosen, next(iter(runner_up), None), tree, facts, action_names=names)


def _evaluate_actions(
    tree: Tree, facts: Facts, names: Sequence[str] | None, actions: Sequence[int]
) -> list[Appraisal]:
    """Return the energy terms of each of the legal `actions` in one state."""
    legal = ground_atoms(facts, tree.atoms)
    patterns, appraisals = legal.patterns, []
    split_tree, rules = tree.split_nodes(), [node.rule for node in tree for _ in node.weights]
    strengths = compute_activations(split_tree.rules, patterns, hinge=tree.hinge)
    for action in actions:
        pattern = legal.pattern[legal.find_actions(np.array([action]))[0][0]]
        schema = patterns.schema[pattern]
        terms = [Contribution(None, -tree.intercepts[schema][1])]
        terms += [
            Contribution(rule, -node.weight * strength)
            for rule, node, strength in zip(
                rules, split_tree, strengths[pattern].tolist(), strict=True
            )
            if strength
        ]
        false = {
            rule: tuple(
                literal
                for literal in rule.literals
                if not patterns.evaluate_literal(literal)[pattern]
            )
            for rule, node in zip(rules, split_tree, strict=True)
            if node.rule.action == patterns.actions[schema]
        }
        name = _format_action(facts, names, action)
        unmet = {rule: literals for rule, literals in false.items() if literals}
        unmeasured = frozenset(
            literal
            for literals in unmet.values()
            for literal in literals
            if tree.from_log and _is_unmeasured(literal, facts, action)
        )
        appraisals.append(Appraisal(action, name, tuple(terms), unmet, unmeasured))
    return appraisals


def _is_unmeasured(literal: Literal, facts: Facts, action: int) -> bool:
    tests = iter_column_tests(literal.atom.name, facts.vocabulary)
    columns = (test.column for test in tests if test.kind != "missing")
    return any(
        ColumnTest(column, "missing")(facts)[0, action]
        if column.arity
        else ColumnTest(replace(column, index=0), "missing")(facts)[0]
        for column in columns
        if len(column.keys) == 1
    )


def _format_comparison(chosen: Appraisal, other: Appraisal) -> str:
    """Format the energy difference between two actions, and each term that contributes to it."""
    gap = other.energy - chosen.energy
    outcome = f"lost by {gap:.4g}" if gap > 0 else f"is better by {-gap:.4g}" if gap else "ties"
    lines = [f"{other.name} {outcome}" + (", so the rules do not explain this step" * (gap < 0))]
    chosen_terms, other_terms = (
        {term.rule: term.energy for term in appraisal.contributions}
        for appraisal in (chosen, other)
    )
    for rule in chosen_terms | other_terms:
        if difference := other_terms.get(rule, 0) - chosen_terms.get(rule, 0):
            lines.append(f"{Contribution(rule, difference)}{_format_cause(rule, chosen, other)}")
    return "\n".join(lines)


def _format_cause(rule: Rule | None, chosen: Appraisal, other: Appraisal) -> str:
    if rule is None:
        return ""
    if rule in chosen.fired and rule in other.fired:
        return f"   (its {'term' if rule.per_unit else 'weight'} differs)"
    lacking = chosen if rule in other.fired else other
    if rule not in lacking.unmet:
        return f"   ({lacking.name} is another kind of action)"
    if all(literal.atom.numeric for literal in lacking.unmet[rule]):
        is_missing = lacking.unmeasured.intersection(lacking.unmet[rule])
        return f"   (its term is {NOT_MEASURED if is_missing else 0} for {lacking.name})"
    failed = (
        format_literal(literal) + f" [{NOT_MEASURED}]" * (literal in lacking.unmeasured)
        for literal in lacking.unmet[rule]
    )
    return f"   ({lacking.name} fails {', '.join(failed)})"


def _format_action(facts: Facts, names: Sequence[str] | None, action: int) -> str:
    if names is None:
        return facts.vocabulary.action_text(action, facts.object_count)
    return str(names[action])


def _find_action_index(facts: Facts, labels: Sequence[str] | None, action: int | str) -> int:
    count = facts.legal.shape[1]
    if not isinstance(action, str):
        return check_integer("action", action, 0, count - 1)
    names = [_format_action(facts, labels, index) for index in range(count)]
    for spelling in (action, action.replace(" ", "")):
        if spelling in names:
            return names.index(spelling)
    raise ValueError(f"There is no action {action!r}. They are written like {names[-1]!r}.")

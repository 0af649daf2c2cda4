"""Convert an episode's explanation to the step-by-step trace that a report shows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from logic_envs import Facts
from logic_envs.core.scene import Hotspot, Shape, View
from logic_reward.explain.episode import Explanation, Step
from logic_reward.explain.outputs import OutputStep
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.evaluate import compute_action_probabilities
from logic_reward.rules.predicates.columns import CHANGE, COMPARISONS, NOT_MEASURED, ColumnTest
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.predicates.history import PREVIOUS
from logic_reward.rules.rule import Rule
from logic_reward.rules.tree import Tree

_MAX_OPTIONS = 5
_MAX_SHAPES = 5_000


@dataclass(frozen=True)
class Option:
    """A legal action at one step."""

    name: str
    probability: float
    taken: bool
    amounts: dict[Rule, float]
    """What each rule that fires adds to the action's score."""
    readings: dict[str, str]
    """For an alternative, its own values that the rules read."""


@dataclass(frozen=True)
class Frame:
    """One step of a trace."""

    when: str
    options: list[Option]
    """The most probable actions in descending order. The action taken is always included."""
    others: int
    """The number of legal actions that are not in `options`."""
    readings: dict[str, str]
    picture: list[Shape]

    @property
    def taken(self) -> Option:
        return next(option for option in self.options if option.taken)

    @property
    def action_text(self) -> str:
        return self.taken.name

    @property
    def expected(self) -> bool:
        """Whether no other action has a higher probability than the one taken."""
        return self.taken.probability == self.options[0].probability


@dataclass(frozen=True)
class OutputFrame:
    """One step of a trace whose action is not a single choice."""

    when: str
    step: OutputStep
    readings: dict[str, str]
    picture: list[Shape]

    @property
    def action_text(self) -> str:
        return self.step.action_text

    @property
    def expected(self) -> bool:
        """Whether the action is the rules' first choice. A continuous one is never marked."""
        return isinstance(self.step.tree.distribution, Gaussian) or all(
            output.taken == output.predicted for output in self.step.outputs
        )


@dataclass(frozen=True)
class EpisodeTrace:
    """The trace of one episode."""

    title: str
    explanation: Explanation
    frames: list[Frame | OutputFrame]
    """One frame for each explained step."""
    too_large_to_draw: bool


def build_episode_trace(
    title: str, explanation: Explanation, view: View | None = None
) -> EpisodeTrace:
    steps = explanation.steps
    too_large = len(_list_shapes(steps[0], view)) * len(steps) > _MAX_SHAPES
    frames = [_build_frame(step, None if too_large else view) for step in steps]
    return EpisodeTrace(title, explanation, frames, too_large)


def _build_frame(step: Step | OutputStep, view: View | None) -> Frame | OutputFrame:
    # Copy the facts, so that the step does not retain the labels that are cached here.
    facts = step.facts.take(slice(None))
    when = step.time or f"Step {step.number + 1}"
    readings = dict(sorted(_iter_column_values(step.tree, facts)))
    if isinstance(step, OutputStep):
        return OutputFrame(when, step, readings, _list_shapes(step, view))
    options = _list_options(step, facts)
    return Frame(
        when=when,
        options=options,
        others=int(facts.legal.sum()) - len(options),
        readings=readings,
        picture=_list_shapes(step, view),
    )


def _list_options(step: Step, facts: Facts) -> list[Option]:
    (probabilities,) = compute_action_probabilities(step.tree, facts)
    legal, taken = np.flatnonzero(facts.legal), step.chosen.action
    likeliest = legal[np.lexsort((legal != taken, -probabilities[legal]))][:_MAX_OPTIONS]
    return [
        Option(
            appraisal.name,
            float(probabilities[appraisal.action]),
            appraisal.action == taken,
            {
                term.rule: -term.energy
                for term in appraisal.contributions
                if term.rule and term.rule not in appraisal.unmet
            },
            dict(sorted(_iter_column_values(step.tree, facts, appraisal.action))),
        )
        for appraisal in step.evaluate_actions([*dict.fromkeys([*likeliest.tolist(), taken])])
    ]


def _iter_column_values(
    tree: Tree, facts: Facts, slot: int | None = None
) -> Iterator[tuple[str, str]]:
    """Yield the name and formatted value of each column that `tree` reads, and of no other.

    These are the columns of the alternative in `slot` or, by default, those of the whole decision.
    """
    for atom in tree.atoms:
        for test in iter_column_tests(atom.name, facts.vocabulary):
            column = test.column
            if bool(column.arity) == (slot is None):
                continue
            value = column.read(facts.observations).flat[slot or 0]
            if not tree.from_log:
                yield column.name, _format_value(value, test)
            elif column.keys[1:] == (PREVIOUS,):
                yield column.name, "(first decision)" if value is None else value
            elif column.keys[1:]:
                yield atom.name, _format_value(value, test)
            elif column.index == CHANGE:
                text = "no two values to compare" if np.isnan(value) else _format_value(value, test)
                yield f"{column.name}, change since last measured", "+" * int(value > 0) + text
            else:
                yield column.name, _format_value(value, test)


def _format_value(value: Any, test: ColumnTest) -> str:
    is_float = isinstance(value, np.floating)
    if value is None or (is_float and np.isnan(value)):
        return NOT_MEASURED
    if test.kind == "flag" and value in (0, 1):
        return "yes" if value else "no"
    if not is_float:
        return str(value)
    # Omit the noise of binary fractions, unless rounding would cross the rule's threshold.
    text = f"{value:.{min(np.finfo(value).precision, 12)}g}"
    if comparison := COMPARISONS.get(test.kind):
        exact, rounded = comparison.holds(np.array([value, text], dtype=value.dtype), test.value)
        return text if exact == rounded else str(value)
    return text


def _list_shapes(step: Step | OutputStep, view: View | None) -> list[Shape]:
    shapes = view.shapes(step.facts.observations[0]) if view else ()
    return [shape for shape in shapes if not isinstance(shape, Hotspot)]

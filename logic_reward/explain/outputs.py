"""Decompose an action with several components, or a continuous one, into its rules' amounts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logic_envs import Facts
from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian
from logic_reward.rules.evaluate import compute_activations, score_patterns
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import Rule
from logic_reward.rules.text.formatting import format_name, format_rule
from logic_reward.rules.tree import Tree


@dataclass(frozen=True)
class OutputScore:
    """One output at one step: a `Box` entry, a bit, or a value of a `MultiDiscrete` entry."""

    name: str
    """The output's name."""
    taken: float
    """Its value in the action taken. For a `MultiDiscrete` value, 1 if it was taken and else 0."""
    predicted: float
    """Likewise for the rules' greedy action."""
    intercept: float
    """The score before any rule."""
    amounts: dict[Rule, float]
    """What each rule that fires adds: its weight, times its term if it has one."""

    @property
    def score(self) -> float:
        """The sum of the intercept and the amounts."""
        return math.fsum([self.intercept, *self.amounts.values()])


@dataclass(frozen=True, eq=False, repr=False)
class OutputStep:
    """One decision with a log's numeric action, or a `Box`, `MultiDiscrete` or `MultiBinary`."""

    number: int
    """The step's index in the episode, from 0."""
    outputs: tuple[OutputScore, ...]
    """Each output. Of a `MultiDiscrete` entry, only the value taken and the rules' first choice."""
    tree: Tree
    """The tree that scored the outputs."""
    facts: Facts
    """The facts of the step's state."""
    time: str | None = None
    """For a log, the time column's name and value."""

    @property
    def fired(self) -> tuple[Rule, ...]:
        """The rules that add to one of `outputs`."""
        return tuple(rule for output in self.outputs for rule in output.amounts)

    @property
    def action_text(self) -> str:
        """The action taken, as text."""
        if isinstance(self.tree.distribution, Categorical):
            return ", ".join(output.name for output in self.outputs if output.taken)
        return ", ".join(f"{output.name} = {output.taken:.4g}" for output in self.outputs)

    def iter_amounts(self) -> Iterator[tuple[str, Rule | None, float]]:
        """Yield (output, rule, amount) for each summand of a score. None is the intercept."""
        for output in self.outputs:
            yield output.name, None, output.intercept
            yield from ((output.name, *item) for item in output.amounts.items())

    def describe_output(self, output: OutputScore) -> str:
        """Return what the rules give for `output`, and how that follows from its score."""
        score = f"{output.score:.4g}"
        if isinstance(self.tree.distribution, Gaussian):
            is_clipped = not math.isclose(output.predicted, output.score, abs_tol=1e-9)
            return f"the rules give {output.predicted:.4g}" + f", clipped from {score}" * is_clipped
        if isinstance(self.tree.distribution, Bernoulli):
            return f"the rules give {output.predicted:g}, with log-odds {score}"
        return f"score {score}, {'' if output.predicted else 'not '}the rules' first choice"

    def __repr__(self) -> str:
        lines = [f"{self.time or f'step {self.number}'}: {self.action_text}"]
        for output in self.outputs:
            lines.append(f"  {format_name(output.name)}: {self.describe_output(output)}")
            lines.append(f"  {output.intercept:>+10.4g}  intercept")
            lines += [
                f"  {amount:>+10.4g}  {format_rule(rule)}"
                for rule, amount in output.amounts.items()
            ]
        return "\n".join(lines)


def iter_output_steps(
    tree: Tree, facts: Facts, actions: np.ndarray, numbers: np.ndarray
) -> Iterator[OutputStep]:
    """Yield the explanation of each of the `[N, components]` encoded `actions`."""
    ground_actions = ground_atoms(facts, tree.atoms)
    scores = ground_actions.to_dense_scores(score_patterns(tree, ground_actions.patterns))
    activations = compute_activations(tree.rules, ground_actions.patterns, hinge=tree.hinge)
    patterns = ground_actions.pattern.reshape(scores.shape)
    taken, predicted = (
        _to_output_values(tree, values) for values in (actions, tree.distribution.mode(scores))
    )
    for row, number in enumerate(numbers.tolist()):
        outputs = []
        for index, (name, intercept) in enumerate(tree.intercepts):
            values = float(taken[row, index]), float(predicted[row, index])
            if any(values) or not isinstance(tree.distribution, Categorical):
                pairs = zip(tree, activations[patterns[row, index]].tolist(), strict=True)
                amounts = {node.rule: node.weight * value for node, value in pairs if value}
                outputs.append(OutputScore(name, *values, intercept, amounts))
        yield OutputStep(number, tuple(outputs), tree, facts.take(np.array([row])))


def _to_output_values(tree: Tree, actions: np.ndarray) -> np.ndarray:
    """Return `[N, outputs]` values of encoded actions, which are one-hot within a softmax."""
    if not isinstance(tree.distribution, Categorical):
        return actions
    values = np.zeros((len(actions), len(tree.intercepts)))
    np.put_along_axis(values, tree.distribution.index_outputs(actions), 1, axis=1)
    return values

"""Add dense linear rules one at a time, and exchange the weakest for better ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from logic_reward.deadline import is_past_deadline
from logic_reward.rules.distributions import Categorical, OutputDistribution
from logic_reward.search.linear.config import LINEAR
from logic_reward.search.linear.model import CONDITION, TERM, LinearRules
from logic_reward.search.linear.problem import LinearProblem

_INITIAL_NOISE = 0.01
_DIRECTION_COUNT = 128


def fit_fixed_rules(
    problem: LinearProblem,
    distribution: OutputDistribution,
    output_count: int,
    pinned_outputs: Sequence[int],
    has_noise: bool,
) -> LinearRules:
    """Fit the intercepts, the pinned rules and, if `has_noise`, a share of random choices."""
    outputs = np.array([*range(output_count), *pinned_outputs])
    is_used = np.zeros((len(outputs), 2, len(problem.is_readable)), dtype=bool)
    is_used[:output_count, TERM, -1] = True
    is_used[_list_reference_outputs(problem, distribution)] = False
    is_used[np.arange(output_count, len(outputs)), TERM, np.flatnonzero(~problem.is_readable)] = 1
    noise = _INITIAL_NOISE * (has_noise and distribution.is_single_choice)
    rules = LinearRules(
        outputs, np.zeros(is_used.shape), is_used, len(outputs), distribution, noise
    )
    return problem.fit(rules, 0, LINEAR.max_iterations)


def grow_rules(
    problem: LinearProblem, rules: LinearRules, max_rules: int, rng: np.random.Generator
) -> Iterator[LinearRules]:
    """Yield ever better dense models, starting with one unconditional rule per output."""
    observed = np.unique(rules.distribution.index_outputs(problem.actions))
    outputs = np.setdiff1d(observed, _list_reference_outputs(problem, rules.distribution))
    if rules.rule_count + len(outputs) <= max_rules:
        for output in outputs.tolist():
            rules = rules.add_rule(output, np.zeros(len(problem.is_readable)), problem.is_readable)
        rules = problem.fit(rules, 0, LINEAR.max_iterations)
    yield rules
    for _ in range(max_rules - rules.rule_count + LINEAR.exchange_count):
        if is_past_deadline():
            return
        trials = (
            _anneal_last_rule(problem, rules.add_rule(output, condition, problem.is_readable))
            for output, condition in _propose_rules(problem, rules, rng)
        )
        best = refit_rules(problem, min(trials, key=_get_loss), LINEAR.max_iterations)
        if best.loss > rules.loss - 3 * LINEAR.number_cost:
            return
        if best.rule_count > max_rules:
            best = _remove_weakest_rule(problem, best)
        if best.loss < rules.loss:
            rules = best
            yield rules


def refit_rules(problem: LinearProblem, rules: LinearRules, max_iterations: int) -> LinearRules:
    """Refit the terms, and move the conditions if that also lowers the loss when they are hard."""
    moved = problem.fit(rules, LINEAR.temperatures[-1], max_iterations)
    return problem.fit(min(moved, rules, key=problem.compute_loss), 0, max_iterations)


def _get_loss(rules: LinearRules) -> float:
    return rules.loss


def _anneal_last_rule(problem: LinearProblem, rules: LinearRules) -> LinearRules:
    final = LINEAR.temperatures[-1]
    for temperature in LINEAR.temperatures:
        rules = problem.fit(rules, final, LINEAR.trial_iterations, temperature / final)
    return problem.fit(rules, 0, LINEAR.trial_iterations)


def _remove_weakest_rule(problem: LinearProblem, rules: LinearRules) -> LinearRules:
    trials = (
        problem.fit(rules.remove_rule(index), 0, LINEAR.trial_iterations)
        for index in range(rules.fixed_count, len(rules.outputs))
    )
    return refit_rules(problem, min(trials, key=_get_loss), LINEAR.max_iterations)


def _list_reference_outputs(problem: LinearProblem, distribution: OutputDistribution) -> list[int]:
    """Return the most frequent output of each softmax, whose score can stay 0."""
    if not isinstance(distribution, Categorical):
        return []
    return [int(np.bincount(c).argmax()) for c in distribution.index_outputs(problem.actions).T]


def _propose_rules(
    problem: LinearProblem, rules: LinearRules, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the dissimilar outputs and conditions whose terms gain most by one Newton step."""
    conditions = _sample_conditions(problem, rules, rng)
    is_active = (conditions @ problem.features.T > 0) | ~conditions.any(axis=1, keepdims=True)
    activations = is_active.astype(np.float32)
    gradients, hessians = problem.expand_in_scores(rules, rules.compute_scores(problem.features))
    curvatures = np.einsum("nii->in", hessians)
    features = problem.features[:, problem.is_readable].astype(np.float32)
    width = features.shape[1]
    products = (features[:, :, None] * features[:, None, :]).reshape(len(features), -1)
    gains = np.empty((rules.output_count, len(conditions)))
    for row, gradient, curvature in zip(gains, gradients.T, curvatures, strict=True):
        # A confident error has no curvature, and would promise an unbounded gain.
        curvature = np.maximum(curvature, 0.05 * curvature.mean()) + 1e-8
        sums = activations @ (features * gradient[:, None])
        systems = (activations @ (products * curvature[:, None])).reshape(-1, width, width)
        steps = np.linalg.solve(systems + 3 * curvature.mean() * np.eye(width), sums[:, :, None])
        row[:] = (sums * steps[:, :, 0]).sum(axis=1)
    for _ in range(LINEAR.trial_count):
        output, index = np.unravel_index(gains.argmax(), gains.shape)
        yield int(output), conditions[index]
        overlap = activations @ activations[index]
        union = activations.sum(axis=1) + activations[index].sum() - overlap
        gains[output, 2 * overlap >= union] = -np.inf


def _sample_conditions(
    problem: LinearProblem, rules: LinearRules, rng: np.random.Generator
) -> np.ndarray:
    """Return no condition, and both sides of the present and of random sparse conditions."""
    features, shape = problem.features, (_DIRECTION_COUNT, problem.is_readable[:-1].sum())
    is_drawn = rng.random(shape).argsort(axis=1) < rng.integers(1, 4, size=(shape[0], 1))
    conditions = np.zeros((_DIRECTION_COUNT, features.shape[1]))
    conditions[:, : shape[1]] = rng.normal(size=shape) * is_drawn
    # Each boundary passes between two states.
    first, second = features[rng.integers(len(features), size=(2, _DIRECTION_COUNT))]
    points = first + rng.uniform(0.01, 0.5, size=(_DIRECTION_COUNT, 1)) * (second - first)
    conditions[:, -1] = -(conditions * points).sum(axis=1)
    conditions = np.vstack([rules.coefficients[rules.has_condition, CONDITION], conditions])
    return np.vstack([np.zeros(features.shape[1]), conditions, -conditions])

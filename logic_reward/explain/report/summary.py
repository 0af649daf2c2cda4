"""Summarise an assessment in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from logic_reward.explain.report.formatting import format_count, format_interval, join_words
from logic_reward.rules.assessment import (
    BASE_RATES,
    BOOSTING,
    MEAN_ACTION,
    RULES,
    Accuracy,
    Assessment,
    format_loss,
)
from logic_reward.rules.text.formatting import format_percent

# Without an interval, losses that differ by at most this share of the baseline's count as equal.
_RELATIVE_TOLERANCE = 0.02
_MIN_EPISODES = 20
_EQUAL = "not clearly better or worse than"
MIN_BIN_COUNT = 50


def summarize_assessment(assessment: Assessment) -> Iterator[str]:
    """Yield the fit, the comparison with boosting, the fit on action changes, and a warning."""
    scores, decisions = assessment.overall, format_count(assessment.decisions, "decision")
    own = scores[RULES]
    fit = _describe_variance(own) if assessment.is_numeric else _describe_accuracy(scores)
    interval = f" (95% interval {format_interval(own.interval)})" if own.interval else ""
    yield (
        f"On {assessment.source} ({decisions}), {fit} Their {assessment.loss_name} is "
        f"{format_loss(own.loss)}{interval}. "
        f"By that measure, they predict {_describe_losses(scores)}."
    )
    if BOOSTING in scores:
        yield _describe_boosting(scores)
    if changes := assessment.on_changes:
        yield (
            f"Where the action changed ({format_count(assessment.changes, 'decision')}), "
            f"{_describe_accuracy(changes)} By log-loss, they predict {_describe_losses(changes)}."
        )
    if assessment.episodes < _MIN_EPISODES:
        unit = "episode" if assessment.episodes < assessment.decisions else "decision"
        count = format_count(assessment.episodes, unit)
        yield f"These figures are imprecise: they are based on {count}."


def describe_calibration_gap(assessment: Assessment) -> str:
    """Describe the calibration bin whose observed rate is furthest from its prediction."""
    bins = [bucket for bucket in assessment.calibration if bucket.count >= MIN_BIN_COUNT]
    if not bins:
        return "There are too few predictions to judge."
    worst = max(bins, key=lambda bucket: abs(bucket.predicted - bucket.observed))
    predicted, observed = format_percent(worst.predicted), format_percent(worst.observed)
    return (
        "The widest gap among the filled dots: actions that were given "
        f"{predicted} were taken {observed} of the time."
    )


def _describe_variance(score: Accuracy) -> str:
    amount = format_percent(score.right) if score.right > 0 else "none"
    return f"the rules explain {amount} of the variance of the actions."


def _describe_accuracy(scores: Mapping[str, Accuracy]) -> str:
    others = [
        f"{format_percent(score.right)} for the {name}"
        for name, score in scores.items()
        if name not in (RULES, BOOSTING)
    ]
    return (
        f"the rules’ first choice was the action taken {format_percent(scores[RULES].right)} "
        f"of the time, against {join_words(others)}."
    )


def _describe_losses(scores: Mapping[str, Accuracy]) -> str:
    groups: dict[str, list[str]] = {}
    for name, score in scores.items():
        if name not in (RULES, BOOSTING):
            groups.setdefault(_compare_losses(scores[RULES], score), []).append(f"the {name}")
    return ", and ".join(f"{rank} {join_words(names)}" for rank, names in sorted(groups.items()))


def _describe_boosting(scores: Mapping[str, Accuracy]) -> str:
    own, boosting = scores[RULES], scores[BOOSTING]
    rank, constant = (
        _compare_losses(own, boosting),
        BASE_RATES if BASE_RATES in scores else MEAN_ACTION,
    )
    text = (
        "Boosting, a black-box model that was given the same columns and folds, reaches "
        f"{format_loss(boosting.loss)}."
    )
    gain, own_gain = (scores[constant].loss - score.loss for score in (boosting, own))
    if rank == _EQUAL:
        return f"{text} Its difference from the rules could be chance."
    if 0 < own_gain < gain:
        share = format_percent(own_gain / gain)
        return f"{text} The rules are behind it, with {share} of its gain over the {constant}."
    return f"{text} The rules predict {rank} it."


def _compare_losses(own: Accuracy, other: Accuracy) -> str:
    difference, tolerance = other.loss - own.loss, _RELATIVE_TOLERANCE * abs(other.loss)
    low, high = other.difference_interval or (difference - tolerance, difference + tolerance)
    return "better than" if low > 0 else "worse than" if high < 0 else _EQUAL

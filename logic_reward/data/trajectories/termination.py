"""Separate termination from truncation in demonstrations that use one flag for both.

`imitation` sets `terminal` and `dones` at a time limit too, and `rollout` discards the `infos`
that distinguish the two. The evidence used here is the episode lengths, the states from which
episodes continue, and what is known about the env.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from logic_reward.data.spaces import flatten_fields
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.rules.patterns import find_distinct_rows

GoalTest = Callable[[np.ndarray], np.ndarray]
"""Maps a batch of observations to a mask of the goal states."""

# Fewer final states than this can exceed the range of a feature by chance.
_MIN_BOUND_SUPPORT = 3


@dataclass(frozen=True)
class Horizon:
    """What an env's time limit and random rollouts show about the ends of its episodes.

    Attributes:
        time_limits: The episode lengths at which the env is known to truncate.
        max_length: The length of the longest random rollout, or 0 if there was none.
        terminates: Whether any random rollout terminated. It is assumed for an env that cannot
            be rolled out.
        exceeds_max_length: Whether a rollout was still running after `max_length` steps.
        terminates_randomly: Whether a rollout terminated in a state from which another continued.
    """

    time_limits: Sequence[int] = ()
    max_length: int = 0
    terminates: bool = False
    exceeds_max_length: bool = False
    terminates_randomly: bool = False

    @classmethod
    def from_rollouts(cls, episodes: Sequence[Trajectory]) -> Horizon:
        """Summarise rollouts that start at a reset and have exact end flags."""
        steps = _FinalSteps(episodes)
        return cls(
            time_limits=np.unique(steps.lengths[steps.ended & ~steps.terminated]).tolist(),
            max_length=int(steps.lengths.max()),
            terminates=bool(steps.terminated.any()),
            exceeds_max_length=not steps.ended.all(),
            terminates_randomly=bool(steps.continues[steps.terminated].any()),
        )


def infer_terminations(
    trajectories: Sequence[Trajectory], horizon: Horizon, is_goal: GoalTest | None = None
) -> list[bool | None]:
    """Return whether each trajectory terminated, or None where the evidence is insufficient.

    Args:
        trajectories: Nonempty trajectories whose observations have the same shape and dtype.
        horizon: What is known about the env.
        is_goal: The goal test of an env that can only terminate at its goal.
    """
    flags = [trajectory.terminated for trajectory in trajectories]
    if None not in flags:
        return flags
    inferred = (
        _read_goal_flags(trajectories, is_goal) if is_goal else _infer_flags(trajectories, horizon)
    )
    return [new if old is None else old for old, new in zip(flags, inferred, strict=True)]


def _read_goal_flags(trajectories: Sequence[Trajectory], is_goal: GoalTest) -> list[bool | None]:
    """An episode that continues from a goal state shows that the goal is absorbing."""
    states = np.concatenate([trajectory.observations[:-1] for trajectory in trajectories])
    final_states = np.concatenate([trajectory.observations[-1:] for trajectory in trajectories])
    return (is_goal(final_states) & ~is_goal(states).any()).tolist()


class _FinalSteps:
    """The last step of each of N trajectories, compared with all other steps. Arrays are `[N]`."""

    def __init__(self, trajectories: Sequence[Trajectory]) -> None:
        self.lengths = np.array([len(trajectory.actions) for trajectory in trajectories])
        self.ended = np.array([trajectory.ended for trajectory in trajectories])
        self.terminated = np.array([bool(trajectory.terminated) for trajectory in trajectories])
        self.unresolved = np.array([trajectory.terminated is None for trajectory in trajectories])
        actions = np.concatenate([trajectory.actions for trajectory in trajectories])
        action_ids = find_distinct_rows(actions.reshape(len(actions), -1).T)[0]
        last_rows = self.lengths.cumsum() - 1
        self.actions = action_ids[last_rows]
        final_states = [trajectory.observations[-1].tobytes() for trajectory in trajectories]
        state_ids = {state: index for index, state in enumerate(final_states)}
        self.state_ids = np.array([state_ids[state] for state in final_states])
        self.state_recurs = np.bincount(self.state_ids)[self.state_ids] > 1
        nonfinal_states = {
            state.tobytes() for trajectory in trajectories for state in trajectory.observations[:-1]
        }
        self.state_continues = np.array([state in nonfinal_states for state in final_states])
        self.action_continues = np.isin(self.actions, np.delete(action_ids, last_rows))
        self.continues = self.state_continues & self.action_continues
        """Whether episodes continue both from the final state and after the final action."""
        final = _flatten_states([trajectory.observations[-1:] for trajectory in trajectories])
        nonfinal = _flatten_states([trajectory.observations[:-1] for trajectory in trajectories])
        self.excess = np.hstack([nonfinal.min(axis=0) - final, final - nonfinal.max(axis=0)])
        """`[N, 2 × features]`: how far each final value is below, or above, all nonfinal ones."""

    def match_terminations(self, terminated: np.ndarray) -> np.ndarray:
        """Mark states, actions and ranges that never continue, and end `terminated` episodes."""
        same_state = np.isin(self.state_ids, self.state_ids[terminated]) & ~self.state_continues
        same_action = np.isin(self.actions, self.actions[terminated]) & ~self.action_continues
        # A bound, such as a pole's maximum angle, must explain terminations that no other does.
        # Recurring states are discrete, and their values may have no order.
        exceeds = (self.excess > 0) & (terminated & ~self.state_recurs)[:, None]
        is_bound = exceeds[exceeds.sum(axis=1) == 1].sum(axis=0) >= _MIN_BOUND_SUPPORT
        bounds = self.excess.min(axis=0, where=exceeds & is_bound, initial=np.inf)
        return same_state | same_action | (self.excess >= bounds).any(axis=1)


def _flatten_states(batches: list[np.ndarray]) -> np.ndarray:
    fields = flatten_fields(np.concatenate(batches)).values()
    return np.hstack([array.reshape(len(array), -1) for array in fields], dtype=float)


def _infer_flags(trajectories: Sequence[Trajectory], horizon: Horizon) -> list[bool | None]:
    steps = _FinalSteps(trajectories)
    fragment_lengths = steps.lengths[~steps.ended]
    is_shuffled = len(fragment_lengths) > 1 and np.median(fragment_lengths) == 1
    if is_shuffled or len(horizon.time_limits) > 1:
        return _infer_from_states(steps, horizon)
    max_length = int(steps.lengths.max())
    if max_length in fragment_lengths:
        # The source did not flag the longest episodes, so its flag means termination only.
        return [True] * len(trajectories)
    at_limit = np.isin(steps.lengths, horizon.time_limits)
    if _is_time_limit(max_length, steps, horizon):
        at_limit |= steps.lengths == max_length
    terminated = steps.terminated | (steps.unresolved & ~at_limit)
    return (terminated | steps.match_terminations(terminated)).tolist()


def _is_time_limit(length: int, steps: _FinalSteps, horizon: Horizon) -> bool:
    """Decide whether the longest episodes, which have `length` steps, were truncated."""
    if length in horizon.time_limits:
        return True
    if horizon.terminates and horizon.max_length == length and not horizon.exceeds_max_length:
        return False  # The env has a finite horizon, which it reports as termination.
    at_length = steps.lengths == length
    if steps.continues[at_length].any():
        return True
    count, shorter_count = int(at_length.sum()), int((steps.lengths == length - 1).sum())
    if 2 * len(np.unique(steps.state_ids[at_length])) <= count:
        return False  # The final states recur, and no episode continues from them.
    in_range = steps.excess.max(axis=1) <= 0
    if in_range[at_length].mean() > 0.5 and not in_range[steps.ended & ~at_length].any():
        return True  # Unlike all other final states, these resemble nonfinal ones.
    if horizon.terminates and horizon.max_length > length:
        return False
    # A time limit puts a point mass on the maximum length: test it at two standard deviations.
    has_point_mass = count - shorter_count > 2 * math.sqrt(count + shorter_count)
    return has_point_mass or max(0, horizon.max_length, *horizon.time_limits) <= length


def _infer_from_states(steps: _FinalSteps, horizon: Horizon) -> list[bool | None]:
    """Classify the final steps where lengths are uninformative, as under a random time limit."""
    explains_all_ends = horizon.terminates_randomly or not horizon.exceeds_max_length
    if horizon.terminates and not horizon.time_limits and explains_all_ends:
        return [True] * len(steps.lengths)
    terminated = steps.match_terminations(steps.terminated | steps.state_recurs)
    never_terminates = horizon.max_length > 0 and not horizon.terminates
    # A state from which an episode continues is nonterminal only if termination is deterministic.
    is_deterministic = horizon.max_length > 0 and not horizon.terminates_randomly
    is_known = terminated | never_terminates | (steps.continues & is_deterministic)
    return np.where(is_known, terminated, np.array(None)).tolist()

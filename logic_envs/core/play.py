"""Record demonstrations from a human player."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import numpy as np

from logic_envs.core.demonstrations import MAX_EPISODES, Episode, make_instance_rng, record_episodes
from logic_envs.core.options import check_integer
from logic_envs.core.players import Player, TerminalPlayer, UserQuit, WindowPlayer
from logic_envs.core.simulator import Setup, Simulator, get_setup
from logic_envs.core.task import WAIT
from logic_envs.core.vocabulary import Facts, Schema, Vocabulary, format_term

if TYPE_CHECKING:
    import gymnasium as gym


def play(
    env: gym.Env, episodes: int | None = None, *, terminal: bool | None = None, seed: int = 0
) -> Iterator[Episode]:
    """Run interactive episodes, and yield each one as soon as it ends.

    Invalid input and illegal moves are reported and not recorded. Quitting discards only the
    current episode.

    Args:
        env: An env of this suite. Its settings are used; the env itself is not stepped.
        episodes: The number of episodes. By default, play continues until the user quits.
        terminal: Read moves from stdin, not from a window. This is the default without a display.
        seed: Determines the instances, which are the same as in `demonstrate`.
    """
    setup, instance_rng = get_setup(env), make_instance_rng(seed)
    count = check_integer(
        "episodes", MAX_EPISODES if episodes is None else episodes, 1, MAX_EPISODES
    )
    player_class = (
        TerminalPlayer if terminal or not _has_screen(required=terminal is False) else WindowPlayer
    )
    return _iter_episodes(
        setup,
        player_class(setup.task, _get_move_schema(setup.task.vocabulary)),
        instance_rng,
        count,
    )


def _has_screen(required: bool) -> bool:
    from logic_envs.core import window

    found = window.has_screen()
    if required and not found:
        raise ValueError("There is no screen for a window. Pass terminal=True (--terminal).")
    return found


def _iter_episodes(
    setup: Setup, player: Player, instance_rng: np.random.Generator, count: int
) -> Iterator[Episode]:
    with closing(player), suppress(UserQuit):
        for episode_number in range(1, count + 1):
            simulator = Simulator(setup, instance_rng.spawn(1))
            simulator.reset()
            (episode,) = record_episodes(
                simulator, _InteractiveActor(setup, player, episode_number)
            )
            # Yield first, so that an interrupt during the message does not lose the episode.
            yield episode
            outcome = "solved" if simulator.solved[0] else "out of steps"
            player.show_message(episode.obs[-1], f"Episode {episode_number}: {outcome}.")


class _InteractiveActor:
    """An actor for one episode that prompts the player until the action is legal."""

    def __init__(self, setup: Setup, player: Player, episode_number: int) -> None:
        self._task, self._player, self._episode_number = setup.task, player, episode_number
        self._step = 0
        self._previous_states: np.ndarray | None = None

    def __call__(self, states: np.ndarray) -> np.ndarray:
        facts = self._task.vocabulary.facts(states)
        self._step += 1
        limit = self._task.steps_per_object * states[0, 0]
        status = f"Episode {self._episode_number}, step {self._step} of {limit}."
        slipped = self._previous_states is not None and np.array_equal(
            self._previous_states, states
        )
        message = " The move slipped." if slipped else ""
        while True:
            objects = self._player.read_move(states[0], status + message)
            if (action := _find_legal_action(facts, objects)) is not None:
                self._previous_states = None if action == WAIT else states
                return np.array([action])
            move = format_term(_get_move_schema(facts.vocabulary).name, objects)
            message = f" {move} is not legal here."


def _get_move_schema(vocabulary: Vocabulary) -> Schema:
    """Return the only action schema that takes arguments."""
    moves = [schema for schema in vocabulary.schemas if schema.arity]
    if len(moves) != 1:
        raise ValueError(
            "Interactive play requires exactly one action that takes objects, but "
            f"{vocabulary.name} has {len(moves)}."
        )
    return moves[0]


def _find_legal_action(facts: Facts, objects: list[int]) -> int | None:
    if not objects:
        return WAIT
    layout, schemas = facts.layout, facts.vocabulary.schemas
    matches = layout.schema == schemas.index(_get_move_schema(facts.vocabulary))
    matches &= np.equal(layout.arguments[: len(objects)].T, objects).all(axis=1) & facts.legal[0]
    return int(matches.argmax()) if matches.any() else None

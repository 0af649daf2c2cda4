import io
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.core import players, scene, window
from logic_envs.core.drawing import pygame
from logic_envs.core.play import play
from logic_envs.core.task import get_task
from logic_envs.core.vocabulary import Schema


@pytest.fixture
def set_stdin(monkeypatch):
    return lambda lines: monkeypatch.setattr("sys.stdin", io.StringIO("\n".join([*lines, ""])))


def iter_moves(env, episode):
    """Yield each step's state and the arguments of its action."""
    facts = get_task(env).vocabulary.facts(episode.obs)
    for state, action in zip(episode.obs, episode.acts, strict=False):
        arity = facts.vocabulary.schemas[facts.layout.schema[action]].arity
        yield state, facts.layout.arguments[:arity, action].tolist()


def format_input_lines(env, episode):
    return [" ".join(map(str, objects)) for _, objects in iter_moves(env, episode)]


def test_typed_episodes_are_kept_on_quitting(env_id, set_stdin):
    env = gym.make(env_id, size=(3, 6))
    expected = logic_envs.demonstrate(env, 2, seed=4)
    set_stdin(
        [*format_input_lines(env, expected[0]), *format_input_lines(env, expected[1]), "w", "q"]
    )
    played = list(play(env, terminal=True, seed=4))
    np.testing.assert_equal(list(map(vars, played)), list(map(vars, expected)))


def test_invalid_input_is_reported_and_not_recorded(set_stdin, capsys):
    env = gym.make("LogicSorting-v0", size=2)
    set_stdin(["", "zero one", "0 1 1", "-1 0", "0 0", "0 99", "wait", "Swap(1, 0)"])
    (episode,) = play(env, terminal=True)
    assert episode.acts.tolist() == [0, 2]
    output = capsys.readouterr().out
    assert output.count("is not a move") == 4
    assert "swap(0,0) is not legal here" in output
    assert "swap(0,99) is not legal here" in output
    assert "Episode 1: solved" in output


def test_action_noise_and_truncation_are_reported(set_stdin, capsys):
    set_stdin(["0 1"] * 10)
    (episode,) = play(gym.make("LogicSorting-v0", size=2, slip=1), 1, terminal=True)
    assert (len(episode), episode.terminal) == (4, False)
    output = capsys.readouterr().out
    assert "step 2 of 4. The move slipped." in output
    assert "out of steps" in output


def test_clicked_episode_is_kept_when_the_window_closes(env_id, monkeypatch):
    monkeypatch.setattr(window, "has_screen", lambda: True)
    monkeypatch.setattr(players, "_PAUSE_SECONDS", 0)
    env = gym.make(env_id, size=4)
    (expected,) = logic_envs.demonstrate(env, 1)
    clicks = [(1, 1)]
    for state, objects in iter_moves(env, expected):
        shapes = get_task(env).view.shapes(state)
        hotspots = {
            shape.object: shape.area for shape in shapes if isinstance(shape, scene.Hotspot)
        }
        clicks += [(hotspots[index].centre[0], hotspots[index].bottom - 1) for index in objects]
    pygame.display.init()
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_SPACE))
    for point in clicks:
        pygame.event.post(pygame.event.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=point))
    pygame.event.post(pygame.event.Event(pygame.QUIT))

    (played,) = play(env)
    assert played.acts.tolist() == [0, *expected.acts]
    assert not pygame.display.get_init()


@pytest.mark.parametrize("display", ["", "unreachable"])
def test_terminal_is_used_without_display(display, set_stdin, monkeypatch):
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make("LogicSorting-v0", size=2)
    set_stdin(["0 1"])
    assert [episode.terminal for episode in play(env)] == [True]
    with pytest.raises(ValueError, match="no screen"):
        play(env, terminal=False)


def test_task_with_two_move_schemas_is_rejected():
    env = gym.make("LogicSorting-v0").unwrapped
    vocabulary = logic_envs.Vocabulary("switches", ["wait"])
    for name in ("plug", "flip"):
        vocabulary.add_schema(Schema(name, 1))
    env.setup = replace(env.setup, task=replace(env.task, vocabulary=vocabulary))
    with pytest.raises(ValueError, match=r"one action that takes objects, but switches has 2"):
        play(env, terminal=True)

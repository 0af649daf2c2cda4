"""The terminal and window interfaces that show a state and read the arguments of a move."""

import re
from typing import Protocol

import numpy as np

from logic_envs.core import scene
from logic_envs.core.task import Task
from logic_envs.core.vocabulary import VARIABLES, Schema

_PAUSE_SECONDS = 1.2
_CAPTION_LINE_COUNT = 3


class UserQuit(Exception):
    """The user ended the session."""


class Player(Protocol):
    def read_move(self, state: np.ndarray, message: str) -> list[int]:
        """Return the move's arguments, or an empty list for `wait`. Raise `UserQuit` to stop."""

    def show_message(self, state: np.ndarray, message: str) -> None:
        """Show the outcome of an episode."""

    def close(self) -> None: ...


class TerminalPlayer:
    """A player that reads lines such as `3 0` or `move(3,0)` from stdin."""

    def __init__(self, task: Task, move: Schema) -> None:
        self._render_text, self._move = task.view.text, move
        variables = " ".join(VARIABLES[: move.arity])
        self._help = f"Type {variables} for {move}, w to wait or q to quit."

    def read_move(self, state: np.ndarray, message: str) -> list[int]:
        self.show_message(state, message)
        while True:
            try:
                line = input(f"{self._help}\n> ").strip()
            except EOFError:
                raise UserQuit from None
            tokens = re.findall(r"[^\s,()]+", line.lower().removeprefix(self._move.name))
            if tokens in (["q"], ["quit"]):
                raise UserQuit
            if tokens in (["w"], ["wait"]):
                return []
            if len(tokens) == self._move.arity and all(
                re.fullmatch(r"\d{1,9}", token) for token in tokens
            ):
                return [int(token) for token in tokens]
            print(f"{line!r} is not a move.")

    def show_message(self, state: np.ndarray, message: str) -> None:
        print(f"\n{self._render_text(state)}\n{message}")

    def close(self) -> None:
        print()


class WindowPlayer:
    """A player that reads one click per argument of the move."""

    def __init__(self, task: Task, move: Schema) -> None:
        from logic_envs.core import drawing, window

        self._drawing, self._window, self._task, self._arity = drawing, window, task, move.arity
        clicks = ", then ".join(VARIABLES[: move.arity])
        description = move.legal.__doc__ or str(move)
        self._help = f"{description} Click {clicks}. Space waits, Esc quits."

    def read_move(self, state: np.ndarray, message: str) -> list[int]:
        shapes = list(self._task.view.shapes(state))
        selected: list[int] = []
        while len(selected) < self._arity:
            self._show_frame(
                shapes + scene.make_outlines(shapes, selected), f"{message}\n{self._help}"
            )
            user_input = self._window.wait_for_input()
            if user_input in ("escape", "q"):
                raise UserQuit
            if user_input in ("space", "w"):
                return []
            if not isinstance(user_input, str):
                clicked = scene.find_object_at(shapes, user_input)
                # A click on the background or on a selected object clears the selection.
                selected = [] if clicked is None or clicked in selected else [*selected, clicked]
        return selected

    def show_message(self, state: np.ndarray, message: str) -> None:
        self._show_frame(list(self._task.view.shapes(state)), message, _PAUSE_SECONDS)

    def close(self) -> None:
        self._window.close()

    def _show_frame(self, shapes: list[scene.Shape], caption: str, seconds: float = 0.0) -> None:
        lines = self._drawing.wrap_caption(caption)
        frame = self._drawing.draw_with_caption(shapes, lines, _CAPTION_LINE_COUNT)
        self._window.show_frame(frame, self._task.vocabulary.name, seconds)

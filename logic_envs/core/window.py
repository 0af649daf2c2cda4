"""The display window. SDL allows one per process, so it is module state."""

import contextlib
import os
import sys
import time

import numpy as np

from logic_envs.core.drawing import pygame
from logic_envs.core.scene import Point


def has_screen() -> bool:
    """Check that a display is available. Without one, SDL opens an invisible window."""
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        # Return early, because SDL prints errors while it probes for a display.
        return False
    with contextlib.suppress(pygame.error):
        pygame.display.init()
        return pygame.display.get_driver() not in ("dummy", "offscreen")
    return False


def show_frame(frame: np.ndarray, title: str, seconds: float = 0.0) -> None:
    """Show an RGB frame for `seconds`, opening the window if necessary."""
    pygame.display.init()
    size = frame.shape[1], frame.shape[0]
    screen = pygame.display.get_surface()
    if screen is None or screen.get_size() != size:
        screen = pygame.display.set_mode(size)
    pygame.display.set_caption(title)
    pygame.surfarray.blit_array(screen, frame.swapaxes(0, 1))
    pygame.event.pump()
    pygame.display.flip()
    time.sleep(seconds)


def wait_for_input() -> Point | str:
    """Wait for input, and return the position of a click or the name of a key.

    Closing the window counts as the escape key.
    """
    while True:
        # The timeout lets Python see a Ctrl-C.
        event = pygame.event.wait(100)
        if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            return event.pos
        if event.type == pygame.KEYDOWN:
            return pygame.key.name(event.key)
        if event.type == pygame.QUIT:
            return "escape"
        if event.type == pygame.WINDOWEXPOSED:
            pygame.display.flip()


def close() -> None:
    pygame.display.quit()

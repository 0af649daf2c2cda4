"""Rasterise shapes. This module loads pygame, so import it lazily."""

import os
import textwrap
import warnings
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from logic_envs.core.scene import BACKGROUND, HEIGHT, WIDTH, Box, Label, Line, Shape

# On import, pygame prints a banner to stdout and emits deprecation warnings.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
with warnings.catch_warnings(action="ignore"):
    import pygame

# pygame does not anti-alias filled shapes, so they are supersampled by this factor.
_SUPERSAMPLING = 2
_OUTLINE_WIDTH = 1.5
_MIN_FONT_SIZE = 6
_CAPTION_SIZE, _CAPTION_LINE_HEIGHT, _CAPTION_COLUMNS = 17, 26, 92


def draw_shapes(shapes: Iterable[Shape], height: int = HEIGHT) -> np.ndarray:
    """Rasterise `shapes` into a `[height, WIDTH, 3]` uint8 RGB array."""
    surface = pygame.Surface((WIDTH * _SUPERSAMPLING, height * _SUPERSAMPLING), depth=32)
    surface.fill(BACKGROUND)
    for shape in shapes:
        if isinstance(shape, Box):
            _draw_box(surface, shape)
        elif isinstance(shape, Line):
            start, end = (
                (x * _SUPERSAMPLING, y * _SUPERSAMPLING) for x, y in (shape.start, shape.end)
            )
            pygame.draw.line(surface, shape.colour, start, end, round(shape.width * _SUPERSAMPLING))
        elif isinstance(shape, Label) and shape.size >= _MIN_FONT_SIZE:
            _draw_label(surface, shape)
    pixels = pygame.image.tobytes(pygame.transform.smoothscale(surface, (WIDTH, height)), "RGB")
    return np.frombuffer(pixels, dtype=np.uint8).reshape(height, WIDTH, 3).copy()


def wrap_caption(caption: str) -> list[str]:
    """Wrap `caption` into lines that fit the frame."""
    # pygame's font has no arrows.
    paragraphs = caption.replace("←", "<-").replace("→", "->").splitlines()
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, _CAPTION_COLUMNS)]


def draw_with_caption(shapes: Iterable[Shape], lines: list[str], line_count: int) -> np.ndarray:
    """Rasterise `shapes` above a caption area that is `line_count` lines high."""
    labels = [
        Label(line, (WIDTH / 2, HEIGHT + (row + 0.3) * _CAPTION_LINE_HEIGHT), _CAPTION_SIZE)
        for row, line in enumerate(lines)
    ]
    return draw_shapes([*shapes, *labels], HEIGHT + line_count * _CAPTION_LINE_HEIGHT)


def _draw_box(surface: pygame.Surface, box: Box) -> None:
    rectangle = pygame.Rect([round(value * _SUPERSAMPLING) for value in box.area])
    radius = round(box.radius * _SUPERSAMPLING)
    if box.outline:
        # Draw two filled shapes, because pygame leaves holes in thick rounded borders.
        pygame.draw.rect(surface, box.outline, rectangle, border_radius=radius)
        inset = min(round(_OUTLINE_WIDTH * _SUPERSAMPLING), min(rectangle.size) // 8)
        rectangle, radius = rectangle.inflate(-2 * inset, -2 * inset), max(0, radius - inset)
    pygame.draw.rect(surface, box.fill, rectangle, border_radius=radius)


def _draw_label(surface: pygame.Surface, label: Label) -> None:
    text = _load_font(round(label.size * _SUPERSAMPLING)).render(label.text, True, label.colour)
    x, y = label.centre
    surface.blit(text, text.get_rect(center=(round(x * _SUPERSAMPLING), round(y * _SUPERSAMPLING))))


@lru_cache(maxsize=64)
def _load_font(size: int) -> pygame.font.Font:
    pygame.font.init()
    # `pygame.quit`, which other envs call on closing, leaves loaded fonts unusable.
    pygame.register_quit(_load_font.cache_clear)
    return pygame.font.Font(pygame.font.get_default_font(), size)

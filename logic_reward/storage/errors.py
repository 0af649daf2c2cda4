"""The errors of stored files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import ValidationError
from safetensors import SafetensorError

from logic_envs.core.options import TooLargeError


class StorageError(ValueError):
    """A stored file cannot be used."""


class InvalidContentError(ValueError):
    """A stored value is invalid. `wrap_read_errors` adds the file's path to the message."""


@contextmanager
def wrap_read_errors(
    path: str | os.PathLike[str], remedy: str = "Restore it from a copy, or fit again."
) -> Iterator[None]:
    """Raise validation errors as a `StorageError` that names `path`. Other errors propagate."""
    try:
        yield
    except TooLargeError as error:
        raise StorageError(f"Cannot open {path}. {error} {remedy}") from error
    except (InvalidContentError, SafetensorError, ValidationError) as error:
        raise StorageError(f"{path} is damaged ({error}). {remedy}") from error

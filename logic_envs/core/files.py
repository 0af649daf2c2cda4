"""Size-limited file reads and atomic file writes."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from logic_envs.core.options import TooLargeError

MEGABYTE = 10**6
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# At 4 bytes per character, this keeps a temporary name within the 255-byte limit.
_MAX_NAME_LENGTH = 50


def check_size(path: str | os.PathLike[str], size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TooLargeError(f"{path} is larger than the limit of {max_bytes // MEGABYTE:,} MB.")


def read_limited(path: str | os.PathLike[str], max_bytes: int) -> bytes:
    """Read a file or pipe, and raise `TooLargeError` if it exceeds `max_bytes`."""
    source = Path(path)
    check_size(path, source.stat().st_size, max_bytes)
    with source.open("rb") as file:
        # A pipe or device reports no size and may never reach EOF.
        data = file.read(-1 if source.is_file() else max_bytes + 1)
    check_size(path, len(data), max_bytes)
    return data


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write `data` to `path` atomically, keeping the permissions of an existing file."""
    target = Path(path)
    # A rename is atomic only within one file system, so write to the target's directory. `tempfile`
    # is not used because its files are readable only by their owner.
    temporary = target.parent / make_temporary_name(target.name, secrets.token_hex(8))
    try:
        with wrap_write_errors(path):
            with temporary.open("xb") as file:
                # The target may not exist, and some file systems do not support permissions.
                with suppress(OSError):
                    shutil.copymode(target, temporary)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def make_temporary_name(name: str, token: str) -> str:
    """Return the temporary name of a file being written, which remains after a SIGKILL."""
    return f".{name[:_MAX_NAME_LENGTH]}.{token}.partial"


@contextmanager
def wrap_write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Re-raise an `OSError` with `path` and a suggested fix in its message."""
    try:
        yield
    except OSError as error:
        suggestion = (
            "Free some space" if error.errno in _DISK_FULL_ERRNOS else "Check the directory"
        )
        raise OSError(
            error.errno,
            f"Cannot write {path}: {error.strerror}. Any existing file is unchanged. "
            f"{suggestion}, or choose another path.",
        ) from None

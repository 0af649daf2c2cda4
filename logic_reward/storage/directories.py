"""Locking and syncing the directory that holds an archive."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from logic_envs.core.files import wrap_write_errors

_LOCK_FILE_NAME = ".logic-reward.lock"
# Windows cannot open a directory, and some network file systems cannot sync one.
_SYNC_UNSUPPORTED = (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude other writers from `directory`, or raise `OSError` if it cannot be locked."""
    # Imported lazily, since reading an archive takes no lock.
    from filelock import FileLock

    lock_path = directory / _LOCK_FILE_NAME
    with ExitStack() as stack:
        with wrap_write_errors(lock_path):
            stack.enter_context(FileLock(lock_path))
        try:
            yield
        finally:
            # Safe while the lock is held: a waiter that locks the unlinked file retries.
            with suppress(OSError):
                lock_path.unlink()


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable, where the file system supports that."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _SYNC_UNSUPPORTED:
            raise OSError(error.errno, f"Cannot sync {directory}: {error.strerror}.") from None

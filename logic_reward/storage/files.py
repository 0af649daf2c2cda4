"""Check output paths before the work that produces their content."""

import os
import tempfile
from pathlib import Path

OVERWRITE_HINT = "pass overwrite=True (--overwrite)"


def check_new_file(path: Path, *, overwrite: bool) -> None:
    """Raise unless `path` can be written as a regular file."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a directory; pass a file name.")
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is a device or a pipe; pass the name of a regular file.")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} already exists. Choose another name, or {OVERWRITE_HINT}.")
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    _check_write_access(path, path.parent)


def check_output_directory(path: Path) -> None:
    """Raise unless the directory `path` is writable, or can be created with its parents."""
    # The literal path reveals a broken symlink, and the resolved path the target of a `..`.
    for start in (path.absolute(), Path(os.path.realpath(path))):
        nearest = next(
            ancestor
            for ancestor in (start, *start.parents)
            if ancestor.exists() or ancestor.is_symlink()
        )
        if not nearest.is_dir():
            raise NotADirectoryError(
                f"Cannot save to {path}: {nearest} is not a directory. Choose another path."
            )
    _check_write_access(path, nearest)


def _check_write_access(path: Path, directory: Path) -> None:
    # Imported lazily, since `logic_envs` loads NumPy, which `--help` does not need.
    from logic_envs.core.files import wrap_write_errors

    # A permission check would miss a full disk, and always passes for the superuser.
    with wrap_write_errors(path), tempfile.TemporaryFile(dir=directory) as file:
        file.write(b"\n")

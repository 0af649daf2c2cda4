import errno
import os

import pytest

from logic_envs.core.files import write_atomically


def test_write_replaces_file_with_default_permissions(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(b"old")
    default_mode = path.stat().st_mode
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode) == (b"new", default_mode)
    assert list(tmp_path.iterdir()) == [path]


def test_write_keeps_private_mode_with_max_length_name(tmp_path):
    path = tmp_path / ("𝑥" * 63)
    path.touch(0o600)
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_failed_write_keeps_old_file_and_removes_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left")

    path = tmp_path / "data"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_error_names_the_target(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.data"):
        write_atomically(tmp_path / "absent" / "data", b"")

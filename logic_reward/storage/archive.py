"""An archive: one JSON document and its tensors in a directory, replaced atomically.

The tensor file is named after its hash and written first. Renaming the JSON file then switches to
the new pair, so a crash at any point leaves a complete archive.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from logic_envs.core.files import (
    MEGABYTE,
    check_size,
    make_temporary_name,
    read_limited,
    wrap_write_errors,
    write_atomically,
)
from logic_reward.storage.directories import lock_directory, sync_directory
from logic_reward.storage.errors import InvalidContentError, StorageError, wrap_read_errors
from logic_reward.storage.files import OVERWRITE_HINT, check_output_directory
from logic_reward.storage.schema import convert_json

AnyPath = str | os.PathLike[str]
Content = dict[str, Any]
Tensors = Mapping[str, np.ndarray]
Migration = Callable[[Content, dict[str, np.ndarray]], None]

MAX_DOCUMENT_BYTES, MAX_TENSOR_BYTES = 250 * MEGABYTE, 4000 * MEGABYTE
_MAX_EMPTY_TENSOR_EXTENT = 1_000_000
_HASH_PREFIX_LENGTH = 16


@dataclass(frozen=True)
class Archive:
    """One kind of stored object.

    Attributes:
        kind: The stem of the archive's file names.
        version: The format version that this release writes.
        schema: The type that the content is validated against, on save and on load.
        migrations: For each earlier version, the function that upgrades it to the next.
    """

    kind: str
    version: int
    schema: type = dict
    migrations: Mapping[int, Migration] = field(default_factory=dict)

    def exists(self, directory: AnyPath) -> bool:
        return os.path.lexists(self._get_document_path(directory))

    def check_writable(self, directory: AnyPath, *, overwrite: bool) -> None:
        """Raise the errors that `write` would raise for `directory`, before any long work."""
        self._check_overwrite(directory, overwrite)
        check_output_directory(Path(directory))

    def write(
        self, directory: AnyPath, content: Mapping[str, Any], tensors: Tensors, *, overwrite: bool
    ) -> None:
        self.check_writable(directory, overwrite=overwrite)
        contiguous = {name: tensor.copy(order="C") for name, tensor in tensors.items()}
        data = safetensors.numpy.save(contiguous)
        body = {"tensors_sha256": _hash_bytes(data), **content}
        header = {"format": f"logic-reward-{self.kind}", "format_version": self.version}
        document = {**header, "sha256": _hash_json(body), **body}
        text = json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"
        document_path = self._get_document_path(directory)
        tensor_path = self._get_tensor_path(directory, body["tensors_sha256"])
        # An archive that would fail to load must not replace a valid one.
        check_size(document_path, len(text), MAX_DOCUMENT_BYTES)
        check_size(tensor_path, len(data), MAX_TENSOR_BYTES)
        convert_json(json.loads(text), self.schema)
        with wrap_write_errors(directory):
            Path(directory).mkdir(parents=True, exist_ok=True)
        with lock_directory(Path(directory)):
            self._check_overwrite(directory, overwrite)
            is_new = not tensor_path.exists()
            write_atomically(tensor_path, data)
            try:
                sync_directory(Path(directory))
                write_atomically(document_path, text)
            except OSError:
                _delete_files([tensor_path] if is_new else [])
                raise
            sync_directory(Path(directory))
            _delete_files(path for path in self._find_side_files(directory) if path != tensor_path)

    def read(self, directory: AnyPath) -> tuple[Content, dict[str, np.ndarray]]:
        """Return the validated content, migrated to the current version, and the tensors."""
        path = self._get_document_path(directory)
        if Path(directory).is_file():
            raise FileNotFoundError(
                f"{directory} is a file. Pass the directory that the {self.kind} was saved in."
            )
        if not path.is_file():
            raise FileNotFoundError(
                f"There is no saved {self.kind} in {directory}: {path} is missing. Pass the "
                f"directory that a {self.kind} was saved in, or restore that file from a copy."
            )
        remedy = (
            f"Restore the directory from a copy, or delete {path} and recreate the {self.kind}."
        )
        version, content, tensors = self._read_files(path, remedy)
        with wrap_read_errors(path, remedy):
            for earlier_version in range(version, self.version):
                self.migrations[earlier_version](content, tensors)
            convert_json(content, self.schema)
        return content, tensors

    def _read_files(self, path: Path, remedy: str) -> tuple[int, Content, dict[str, np.ndarray]]:
        # No lock is taken, so a read-only directory can be loaded. A concurrent save may delete
        # the tensors of the document just read, and the new document is then read instead.
        failed_revision = None
        while True:
            status = path.stat()
            with wrap_read_errors(path, remedy):
                version, content = self._read_document(path)
                digest = convert_json(content.pop("tensors_sha256", None), str)
            tensor_path = self._get_tensor_path(path.parent, digest)
            try:
                with wrap_read_errors(tensor_path, remedy):
                    return version, content, _read_tensors(tensor_path, digest)
            except FileNotFoundError:
                if failed_revision == (status.st_ino, status.st_mtime_ns):
                    raise StorageError(f"{tensor_path} is missing. {remedy}") from None
                failed_revision = status.st_ino, status.st_mtime_ns

    def _read_document(self, path: Path) -> tuple[int, Content]:
        """Return the format version and the body, after verifying the header."""
        data = read_limited(path, MAX_DOCUMENT_BYTES)
        try:
            document = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise InvalidContentError(f"invalid JSON: {error}") from error
        body = convert_json(document, Content)
        if body.pop("format", None) != f"logic-reward-{self.kind}":
            raise InvalidContentError(f"its format is not logic-reward-{self.kind}")
        version = body.pop("format_version", None)
        if not isinstance(version, int) or version < 1:
            raise InvalidContentError(f"format_version must be a positive integer, got {version!r}")
        if version > self.version:
            raise StorageError(
                f"{path} has format version {version}, which is newer than this release "
                f"reads ({self.version}). Upgrade logic-reward."
            )
        if body.pop("sha256", None) != _hash_json(body):
            raise InvalidContentError("its content does not match its checksum")
        return version, body

    def _check_overwrite(self, directory: AnyPath, overwrite: bool) -> None:
        if not overwrite and self.exists(directory):
            raise FileExistsError(
                f"{directory} already holds a {self.kind}. Choose another directory, or "
                f"{OVERWRITE_HINT}."
            )

    def _find_side_files(self, directory: AnyPath) -> Iterator[Path]:
        """Yield this kind's tensor files, and the temporary files of interrupted saves."""
        yield from Path(directory).glob(
            f"{self.kind}-{'[0-9a-f]' * _HASH_PREFIX_LENGTH}.safetensors"
        )
        any_tensor_path = self._get_tensor_path(directory, "?" * _HASH_PREFIX_LENGTH)
        for path in (self._get_document_path(directory), any_tensor_path):
            yield from Path(directory).glob(make_temporary_name(path.name, "*"))

    def _get_document_path(self, directory: AnyPath) -> Path:
        return Path(directory) / f"{self.kind}.json"

    def _get_tensor_path(self, directory: AnyPath, sha256: str) -> Path:
        prefix = Path(sha256).name[:_HASH_PREFIX_LENGTH]
        return Path(directory) / f"{self.kind}-{prefix}.safetensors"


def add_prefix(prefix: str, tensors: Tensors) -> dict[str, np.ndarray]:
    """Return `tensors` with `prefix/` prepended to each name."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def select_prefix(prefix: str, tensors: Tensors) -> dict[str, np.ndarray]:
    """Return the tensors whose names start with `prefix/`, with that removed."""
    start = f"{prefix}/"
    return {
        name.removeprefix(start): tensor
        for name, tensor in tensors.items()
        if name.startswith(start)
    }


def _read_tensors(path: Path, sha256: str) -> dict[str, np.ndarray]:
    data = read_limited(path, MAX_TENSOR_BYTES)
    if _hash_bytes(data) != sha256:
        raise InvalidContentError("its content does not match its checksum")
    tensors = safetensors.numpy.load(data)
    for name, tensor in tensors.items():
        # The file size does not bound an empty tensor's other axes, which set a network's size.
        if not tensor.size and math.prod(filter(None, tensor.shape)) > _MAX_EMPTY_TENSOR_EXTENT:
            raise InvalidContentError(f"{name} is empty, but claims the shape {tensor.shape}")
    return tensors


def _delete_files(paths: Iterable[Path]) -> None:
    # A leftover file is harmless, and the next save retries.
    with suppress(OSError):
        for path in paths:
            path.unlink()


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _hash_json(body: Mapping[str, Any]) -> str:
    return _hash_bytes(json.dumps(body, sort_keys=True).encode())

"""Crashes and full disks keep the previous archive, and errors name the file and a remedy."""

import errno
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import logic_envs
import logic_reward
from logic_reward.cli import main
from logic_reward.storage.archive import Archive
from logic_reward.storage.errors import wrap_read_errors
from tests.logic_reward.storage import readings
from tests.logic_reward.storage.readings import LATEST, READERS

SAMPLE_ARCHIVE = Archive("sample", version=1)


def save(directory, number, overwrite=True):
    SAMPLE_ARCHIVE.write(
        directory, {"number": number}, {"all": np.full(1000, number)}, overwrite=overwrite
    )


def read_number(directory):
    content, tensors = SAMPLE_ARCHIVE.read(directory)
    assert set(tensors["all"]) == {content["number"]}
    return content["number"]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@contextmanager
def intercept_system_call(number, callback):
    """Call `callback` before the file system call with index `number`."""
    calls = count()

    def count_call(_frame, event, function):
        owner = getattr(function, "__module__", None) or type(function.__self__).__module__
        # A `close` frees its file even if it fails, which skipping it would not.
        counted = owner in ("posix", "io", "_io", "fcntl") and function is not os.close
        if counted and next(calls) == number:
            callback()

    sys.setprofile(lambda *call: call[1] == "c_call" and count_call(*call))
    try:
        yield
    finally:
        sys.setprofile(None)


@contextmanager
def limit_file_size(size):
    """Make writes beyond `size` bytes fail partway, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        # Python would keep a cached module that was truncated.
        with mock.patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_crash_at_any_system_call_leaves_complete_archive(tmp_path):
    """A copy of the directory before a call equals what a kill at that point would leave."""
    directory, found = tmp_path / "run", []
    for call_index in count():
        save(directory, 1)
        snapshot = tmp_path / str(call_index)
        with intercept_system_call(
            call_index, lambda snapshot=snapshot: shutil.copytree(directory, snapshot)
        ):
            save(directory, 2)
        if not snapshot.exists():
            break
        found.append(read_number(snapshot))
        save(snapshot, 3)
        assert len(read_files(snapshot)) == 2
    assert found == sorted(found)
    assert found.count(1) > 20
    assert found.count(2) > 2


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupted_save_leaves_complete_archive(tmp_path, failure):
    raised, failure_count = [], 0

    def raise_failure():
        raised.append(failure)
        raise failure

    for call_index in count():
        directory = tmp_path / str(call_index)
        save(directory, 1)
        try:
            with intercept_system_call(call_index, raise_failure):
                save(directory, 2)
        except type(failure) as error:
            failure_count += 1
            assert read_number(directory) in ((1,) if "unchanged" in str(error) else (1, 2))
        else:
            assert read_number(directory) == 2
        if len(raised) == call_index:
            break
    assert failure_count > 20


def test_killed_concurrent_writers_leave_complete_archive(tmp_path):
    script = """
import itertools, os, sys, numpy as np
from logic_reward.storage.archive import Archive
import filelock  # Before the fork, so that no writer spends its lifetime importing it.
for _ in sys.stdin:
    if child := os.fork():
        print(child, flush=True)
        continue
    for number in itertools.count(os.getpid() * 10**6):
        tensors = {"all": np.full(1000, number)}
        Archive("sample", 1).write(sys.argv[1], {"number": number}, tensors, overwrite=True)
"""
    save(tmp_path, 0)
    rng, seen = random.Random(0), set()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as parent:
        while len(seen) < 20:
            print("\n", file=parent.stdin, flush=True)
            writers = [int(parent.stdout.readline()) for _ in range(2)]
            for writer in writers:
                time.sleep(rng.uniform(0, 0.02))
                os.kill(writer, signal.SIGKILL)
            seen.add(read_number(tmp_path))


def test_concurrent_first_saves_accept_only_one(tmp_path):
    start, accepted = threading.Barrier(8), []

    def try_save(number):
        start.wait()
        try:
            save(tmp_path, number, overwrite=False)
        except FileExistsError:
            return
        accepted.append(number)

    threads = [threading.Thread(target=try_save, args=[number]) for number in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert accepted == [read_number(tmp_path)]


def test_save_fails_when_lock_is_unavailable(tmp_path):
    save(tmp_path, 1)
    failure = OSError(errno.ENOLCK, "No locks available")
    with mock.patch("fcntl.flock", side_effect=failure):
        with pytest.raises(OSError, match=r"\.lock: No locks available"):
            save(tmp_path, 2)
        assert read_number(tmp_path) == 1


def test_concurrent_saves_and_reads_stay_consistent(tmp_path):
    save(tmp_path, 0)
    with ThreadPoolExecutor(4) as pool:
        saves = [pool.submit(save, tmp_path, number) for number in range(1, 60)]
        while not all(future.done() for future in saves):
            read_number(tmp_path)
    assert [future.exception() for future in saves] == [None] * 59
    assert len(read_files(tmp_path)) == 2


def test_read_retries_when_save_replaces_tensors(tmp_path):
    save(tmp_path, 1)
    pending, parse = [2], json.loads

    def parse_then_save(text):
        if pending:
            save(tmp_path, pending.pop())
        return parse(text)

    with mock.patch("json.loads", parse_then_save):
        assert read_number(tmp_path) == 2


@pytest.mark.parametrize("error", [AttributeError, KeyError, RuntimeError, TypeError, ValueError])
def test_programming_error_is_not_reported_as_damage(error):
    with pytest.raises(error, match=r"^'?bug"), wrap_read_errors("model.json"):
        raise error("bug")


def test_save_keeps_unrelated_files(tmp_path):
    (tmp_path / "sample-before-retuning1.safetensors").write_text("mine")
    save(tmp_path, 1)
    assert len(read_files(tmp_path)) == 3


@pytest.fixture
def saved(tmp_path, monkeypatch, capsys):
    """Change to a copy of the fixtures. `capsys` keeps the output from the file size limit."""
    monkeypatch.chdir(shutil.copytree(LATEST, tmp_path / "saved"))
    return Path.cwd()


def resume_checkpoint(path):
    return readings.make_trainer(LATEST / "episodes.json", path)


WRITERS = {
    "model": lambda: logic_reward.load("derived").save("model", overwrite=True),
    "reward net": lambda: (
        logic_reward.load("invented")
        .reward_net(readings.load_steps("sorting")[0])
        .save("reward-net", overwrite=True)
    ),
    "recovered reward": lambda: logic_reward.PQRRewardNet.load("reward-rules").save(
        "reward-log", overwrite=True
    ),
    "diagnoses": lambda: logic_reward.load_diagnoses("diagnoses").save("diagnoses", overwrite=True),
    "checkpoint": lambda: resume_checkpoint("checkpoint").train(readings.STEPS_PER_ROUND),
    "episodes": lambda: logic_envs.save_episodes(
        "episodes.json", *logic_envs.load_episodes("episodes.json"), overwrite=True
    ),
}
NO_SPACE = r"Cannot write .*File too large\. Any existing file is unchanged\. Free some space"


@pytest.mark.parametrize("kind", WRITERS)
def test_save_on_full_disk_changes_nothing(saved, kind):
    before = read_files(saved)
    with pytest.raises(OSError, match=NO_SPACE), limit_file_size(1000):
        WRITERS[kind]()
    assert read_files(saved) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "export model --out old.json --overwrite",
        "edit model --rule-count 1 --out mixture --overwrite",
        "rename invented p1 fits",
        "record model --kind rules --size 3 --out old.gif --overwrite",
        "report model --out old.html --overwrite",
    ],
)
def test_subcommand_on_full_disk_changes_nothing(saved, arguments):
    for suffix in ("json", "gif", "html"):
        Path(f"old.{suffix}").write_text("mine")
    before = read_files(saved)
    with pytest.raises(SystemExit, match=f"^error: {NO_SPACE}"), limit_file_size(1000):
        main(arguments.split())
    assert read_files(saved) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "fit LogicSorting-v0 --out",
        "fit absent.csv --episode a --time b --action c --out",
        "reward model --gamma 0.9 --out",
        "play LogicSorting-v0 --out",
        "sepsis absent --out",
    ],
)
@pytest.mark.parametrize("out", ["new", "expected.json/new", "no/../expected.json/new", "n" * 300])
def test_unwritable_output_fails_before_work(saved, capsys, arguments, out):
    with pytest.raises(SystemExit, match=r"Cannot (write|save)|too long"), limit_file_size(0):
        main([*arguments.split(), out])
    assert capsys.readouterr().err == ""


def test_pipe_or_broken_symlink_is_not_replaced(saved):
    model = logic_reward.load("model")
    os.mkfifo("pipe.txt")
    Path("link.txt").symlink_to("absent")
    with pytest.raises(OSError, match="is a device or a pipe"):
        model.export("pipe.txt", overwrite=True)
    with pytest.raises(FileExistsError):
        model.export("link.txt")
    with pytest.raises(NotADirectoryError):
        model.save("link.txt")


@pytest.mark.parametrize(
    "name", ["model", "reward-net", "reward-network", "diagnoses", "checkpoint", "episodes.json"]
)
def test_damaged_or_missing_file_error_names_file_and_remedy(saved, name):
    read = resume_checkpoint if name == "checkpoint" else READERS[name]
    for path in list(Path(name).glob("*")) or [Path(name)]:
        original, named = path.read_bytes(), re.escape(path.name)
        middle = len(original) // 2
        for damaged in (
            b"",
            b"[]",
            original[:-2],
            original[:middle] + b"\xff\xff" + original[middle + 2 :],
        ):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=rf"{named}.*(Restore .*copy|not an episodes)"):
                read(name)
        path.unlink()
        # Without its document, a checkpoint directory starts a new run.
        if path.name != "checkpoint.json":
            with pytest.raises((ValueError, FileNotFoundError), match=rf"{named}.*(Restore|Pass)"):
                read(name)
        path.write_bytes(original)


def test_subcommand_reports_storage_errors(saved):
    with pytest.raises(SystemExit, match=r"model\.json is a file\. Pass the directory"):
        main(["show", "model/model.json"])
    os.truncate("model/model.json", 100)
    with pytest.raises(SystemExit, match=r"^error: model/model\.json is damaged .* Restore"):
        main(["export", "model", "--out", "rules.txt"])

"""Stored content is validated against its schema, on load and on save."""

import re
from dataclasses import replace
from functools import reduce
from operator import getitem

import pytest
from msgspec import ValidationError

import logic_reward
from logic_reward.storage import formats
from logic_reward.storage.archive import Archive
from logic_reward.storage.errors import StorageError
from tests.logic_reward.storage.readings import LATEST

MISSING = object()
FIRST_RULE = ("strategies", 0, "tree", "rules", 0)


def write_unvalidated(archive, name, directory, keys, value):
    """Save a fixture with one value replaced, under a valid checksum."""
    content, tensors = archive.read(LATEST / name)
    parent = reduce(getitem, keys[:-1], content)
    parent[keys[-1]] = value
    if value is MISSING:
        del parent[keys[-1]]
    Archive(archive.kind, archive.version).write(directory, content, tensors, overwrite=False)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ((*FIRST_RULE, "weight"), "heavy", "$.strategies[0].tree.rules[0].weight"),
        ((*FIRST_RULE, "literals"), MISSING, "missing required field `literals`"),
        ((*FIRST_RULE, "support", "interval"), [0.5], "support.interval"),
        ((*FIRST_RULE, "parent"), 3, "the parent of rule 0 must precede it, got 3"),
        (("strategies",), [], "$.strategies"),
        (("layout", "inputs"), None, "$.layout.inputs"),
        (("vocabulary", "origin"), "elsewhere", "$.vocabulary.origin"),
        (("vocabulary", "predicates", 0, "condition", "parts"), [{}], "field `column`"),
        (("vocabulary", "predicates", 0, "definition"), ["not", 3], "Expected `str | array`"),
        (("vocabulary", "predicates", 0, "definition"), "absent", "unknown predicate 'absent'"),
    ],
)
def test_invalid_model_error_names_value(tmp_path, keys, value, message):
    write_unvalidated(formats.MODEL_ARCHIVE, "log-model", tmp_path, keys, value)
    with pytest.raises(StorageError, match=f"is damaged .*{re.escape(message)}"):
        logic_reward.load(tmp_path)


@pytest.mark.parametrize(
    ("archive", "name", "keys"),
    [
        (formats.REWARD_NET_ARCHIVE, "reward-net", ("rules", "noise")),
        (formats.RECOVERED_REWARD_ARCHIVE, "reward-simulated", ("estimate", "slip")),
        (formats.CHECKPOINT_ARCHIVE, "checkpoint", ("schedule", "rounds")),
        (formats.DIAGNOSES_ARCHIVE, "diagnoses", ("codes",)),
    ],
)
def test_missing_key_error_names_key(tmp_path, archive, name, keys):
    write_unvalidated(archive, name, tmp_path, keys, MISSING)
    with pytest.raises(StorageError, match=f"missing required field `{keys[-1]}`"):
        archive.read(tmp_path)


def test_invalid_content_does_not_replace_valid_archive(tmp_path):
    model = logic_reward.load(LATEST / "log-model")
    model.save(tmp_path)
    with pytest.raises(ValidationError, match="strategies"):
        replace(model, strategies=()).save(tmp_path, overwrite=True)
    assert logic_reward.load(tmp_path).rules == model.rules


def test_migrations_run_in_order_from_stored_version(tmp_path):
    Archive("sample", 2).write(tmp_path, {"applied": []}, {}, overwrite=False)
    migrations = {
        version: lambda content, _, version=version: content["applied"].append(version)
        for version in (1, 2, 3)
    }
    assert Archive("sample", 4, migrations=migrations).read(tmp_path)[0] == {"applied": [2, 3]}


def test_migration_ignores_column_named_like_tree_key(tmp_path):
    content, tensors = Archive("model", 2).read(LATEST / "log-model")
    content["layout"]["inputs"] = {"intercepts": False, "rules": False}
    Archive("model", 2).write(tmp_path, content, tensors, overwrite=False)
    assert logic_reward.load(tmp_path).layout.inputs == {"intercepts": False, "rules": False}

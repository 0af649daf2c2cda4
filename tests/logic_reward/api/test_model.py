import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import logic_reward
from logic_reward.rules.reward_rules import RewardRules
from tests.logic_reward.examples import (
    GN1,
    compute_mean_return,
    make_bits_env,
    make_bits_vocabulary,
    run_episodes,
)


@pytest.fixture
def directory(blocks_directory, tmp_path):
    return Path(shutil.copytree(blocks_directory, tmp_path / "run"))


def test_repr_matches_str(blocks_model, blocks_demos):
    explanation = blocks_model.explain(blocks_demos[0])
    assert repr(blocks_model.rules).startswith("solved\n")
    assert repr(blocks_model.sizes()).startswith("  rules  held-out loss")
    assert repr(blocks_model.assessment).startswith("Fit on ")
    assert repr(RewardRules(GN1)).startswith("Reward rules: ")
    assert repr(explanation.steps[0]).startswith("step 0: move(")
    assert repr(explanation).endswith(repr(explanation.steps[-1]))


def test_save_load(blocks_model, directory):
    assert sorted(path.suffix for path in directory.iterdir()) == [".json", ".safetensors"]
    for path in (directory, str(directory)):
        loaded = logic_reward.load(path)
        assert loaded.strategies == blocks_model.strategies
        assert loaded.about == blocks_model.about
        np.testing.assert_equal(loaded.policy_weights, blocks_model.policy_weights)


def test_save_requires_overwrite_and_preserves_other_files(blocks_model, directory):
    other = replace(blocks_model, strategies=((1.0, GN1),), policy_weights={})
    (directory / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="already holds a model"):
        other.save(directory)
    assert logic_reward.load(directory).rules == blocks_model.rules
    other.save(directory, overwrite=True)
    assert logic_reward.load(directory).rules == GN1
    assert sorted(path.suffix for path in directory.iterdir()) == [".json", ".safetensors", ".txt"]


def test_load_reports_missing_and_newer_files(directory):
    document = json.loads((directory / "model.json").read_text())
    next(directory.glob("*.safetensors")).unlink()
    with pytest.raises(ValueError, match="safetensors is missing"):
        logic_reward.load(directory)
    (directory / "model.json").write_text(json.dumps({**document, "format_version": 99}))
    with pytest.raises(ValueError, match=r"version 99, which is newer.*Upgrade"):
        logic_reward.load(directory)
    with pytest.raises(FileNotFoundError, match="no saved model in"):
        logic_reward.load(directory / "absent")


def test_load_accepts_reformatted_json(blocks_model, directory):
    text = json.dumps(json.loads((directory / "model.json").read_text()), sort_keys=True, indent=4)
    (directory / "model.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert logic_reward.load(directory).rules == blocks_model.rules


def test_load_requires_identical_custom_predicates(tmp_path):
    env = make_bits_env()
    demos = run_episodes(env, env.answer, 40)
    logic_reward.fit(demos, env, predicates=make_bits_vocabulary(), timesteps=6144).save(tmp_path)
    model = logic_reward.load(tmp_path, predicates=make_bits_vocabulary())
    assert [str(rule) for rule in model.rules.rules] == ["act, ready, not blocked"]
    assert compute_mean_return(model.policy(env), env) == 20
    with pytest.raises(
        ValueError, match=r"custom vocabulary 'bits' \(ready, blocked\).*predicates="
    ):
        logic_reward.load(tmp_path)
    with pytest.raises(ValueError, match=r"different.*ready gave other values"):
        logic_reward.load(tmp_path, predicates=make_bits_vocabulary(first_bit=1))
    with pytest.raises(ValueError, match=r"different.*ready is missing"):
        logic_reward.load(tmp_path, predicates=logic_reward.Vocabulary("bits", ["rest", "act"]))

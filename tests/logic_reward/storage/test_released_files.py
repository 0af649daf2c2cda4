"""Files saved by each release give the outputs that it computed. See `save_fixtures.py`."""

import json
from pathlib import Path
from typing import get_type_hints

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from logic_reward import LogicRewardNet, PQRRewardNet, RuleSettings, load, load_diagnoses
from logic_reward.storage import schema
from logic_reward.training.checkpoint import format_settings
from tests.logic_reward.storage.readings import READERS

SAVED = Path(__file__).parent / "version_1"
EXPECTED = json.loads((SAVED / "expected.json").read_text("utf-8"))
ENV = gym.make("logic_envs:LogicSorting-v0", size=5)
OBSERVATIONS = np.array(EXPECTED["observations"], dtype=ENV.observation_space.dtype)
RELEASES = {
    directory: json.loads((directory / "expected.json").read_text("utf-8"))
    for directory in sorted(Path(__file__).parent.glob("release_*"))
}
FIXTURES = [directory / name for directory, outputs in RELEASES.items() for name in outputs]
LOADERS = {
    "model": load,
    "reward": lambda path: LogicRewardNet.load(
        path, gym.make("CartPole-v1") if "linear" in path.name else ENV
    ),
    "recovered-reward": PQRRewardNet.load,
    "diagnoses": load_diagnoses,
}


def normalize_text(value):
    """Two headings have been reworded since, which also moves the columns."""
    if not isinstance(value, str):
        return value
    text = " ".join(value.split())
    return text.replace("log-loss right", "log-loss accuracy").replace("start or continue ", "")


def assert_expected_outputs(fixture, path):
    expected, actual = RELEASES[fixture.parent][fixture.name], READERS[fixture.name](path)
    assert expected
    for key, value in expected.items():
        assert normalize_text(actual[key]) == pytest.approx(normalize_text(value), abs=1e-4), key


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda x: f"{x.parent.name}/{x.name}")
def test_stored_and_resaved_files_give_same_outputs(fixture, tmp_path):
    assert_expected_outputs(fixture, fixture)
    for kind, load_kind in LOADERS.items():
        if (fixture / f"{kind}.json").exists() and fixture.name != "custom":
            load_kind(fixture).save(tmp_path)
            assert_expected_outputs(fixture, tmp_path)


def test_newest_fixtures_cover_every_reader_and_stored_variant():
    *_, (directory, outputs) = RELEASES.items()
    assert outputs.keys() == READERS.keys()
    text = "".join(path.read_text("utf-8") for path in directory.glob("*/*.json"))
    kinds = [
        x.__struct_config__.tag for x in vars(schema).values() if hasattr(x, "__struct_config__")
    ]
    variants = [f'"kind": "{kind}"' for kind in kinds if kind != "table"]
    variants += [
        f'"{key}": '
        for x in (schema.PredicateSchema, schema.RuleSchema)
        for key in get_type_hints(x)
    ]
    assert len(variants) > 20
    assert [variant for variant in variants if variant not in text] == []


def test_version_1_model_loads_and_resaves(tmp_path):
    load(SAVED / "model").save(tmp_path)
    for model in (load(SAVED / "model"), load(tmp_path)):
        assert (str(model), str(model.sizes())) == (EXPECTED["rules"], EXPECTED["sizes"])
        actions, _ = model.policy(ENV).predict(OBSERVATIONS, deterministic=True)
        assert actions.tolist() == EXPECTED["ppo"]


def test_version_1_reward_net_gives_same_rewards():
    net, actions = LogicRewardNet.load(SAVED / "reward", ENV), np.array(EXPECTED["actions"])
    rewards = net.predict(OBSERVATIONS, actions, OBSERVATIONS, np.zeros(len(actions), dtype=bool))
    assert rewards == pytest.approx(EXPECTED["reward"], abs=1e-4)


def test_version_1_recovered_reward_gives_same_rewards():
    net = PQRRewardNet.load(SAVED / "recovered-reward")
    assert str(net) == EXPECTED["recovered_text"]
    rewards = net.rewards(pd.DataFrame(EXPECTED["rows"]), ["fix"] * 3)
    assert rewards == pytest.approx(EXPECTED["recovered"])


def test_checkpoint_settings_match_stored_text():
    saved = (
        "{'max_rules': 8, 'max_literals': 4, 'pins': (), 'bans': [], 'hinge': True, "
        "'shared_weight': False, 'polish': True, 'warm_start': True, 'invent': False, 'top_k': 1}"
    )
    assert format_settings(RuleSettings()) == saved
    assert format_settings(RuleSettings(brevity=2)) != saved

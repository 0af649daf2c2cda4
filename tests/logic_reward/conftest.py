import gymnasium as gym
import pytest

import logic_envs
import logic_reward


@pytest.fixture(scope="session")
def blocks_env():
    return gym.make("LogicBlocksWorld-v0")


@pytest.fixture(scope="session")
def blocks_demos(blocks_env):
    return logic_envs.demonstrate(blocks_env, 200, seed=0)


@pytest.fixture(scope="session")
def blocks_model(blocks_env, blocks_demos):
    return logic_reward.fit(blocks_demos, blocks_env, seed=0)


@pytest.fixture(scope="session")
def blocks_directory(blocks_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "blocks"
    blocks_model.save(directory)
    return directory

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from logic_envs.registration import ENTRY_POINTS, get_env_id

MAKE_ALL_SCRIPT = f"""
for env_id in {list(ENTRY_POINTS)}:
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    env.step(0)
print(*sorted({{"torch", "pygame", "scipy", "PIL", "imitation"}} & set(sys.modules)), end="loaded")
"""


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return result.stdout, result.stderr


@pytest.mark.parametrize("imports", ["gymnasium, logic_envs", "logic_envs, gymnasium"])
def test_either_import_order_registers_envs_without_optional_imports(imports):
    assert run_python(f"import sys, {imports}" + MAKE_ALL_SCRIPT) == ("loaded", "")


@pytest.mark.skipif(not gym.__version__.startswith("0."), reason="1.x loads no plugins")
def test_make_works_without_importing_package():
    assert run_python("import sys, gymnasium" + MAKE_ALL_SCRIPT) == ("loaded", "")


def test_env_id_accepts_module_prefix():
    code = "import gymnasium; print(gymnasium.make('logic_envs:LogicSorting-v0').action_space)"
    assert run_python(code) == ("Discrete(64)\n", "")


def test_wrappers_are_an_attribute_of_the_package():
    code = "import logic_envs; print(logic_envs.wrappers.PredicateObservation.__name__)"
    assert run_python(code) == ("PredicateObservation\n", "")


def test_get_env_id_inverts_make(env_id):
    assert get_env_id(gym.make(env_id)) == env_id
    with pytest.raises(ValueError, match="CartPoleEnv is not a registered env"):
        get_env_id(gym.make("CartPole-v1"))


def test_imitation_make_vec_env_steps_envs(env_id):
    from imitation.util.util import make_vec_env

    venv = make_vec_env(env_id, rng=np.random.default_rng(0), n_envs=2)
    before = venv.reset()
    after, rewards, _, _ = venv.step(np.zeros(2, dtype=int))
    assert np.array_equal(before, after)
    assert rewards == pytest.approx([-0.01, -0.01])

"""Gymnasium's own envs work after this package is installed, in programs that never import it."""

import json
import subprocess
import sys

import pytest

STEP_ENVS = """
import json, sys
import gymnasium as gym
import numpy as np

results = {}
for env_id, spec in gym.registry.items():
    if str(spec.entry_point).startswith(f"gymnasium.envs.{sys.argv[1]}."):
        env = gym.make(env_id)
        env.reset(seed=0)
        space = env.action_space
        action = np.full(space.shape, 0.75, np.float32) if space.shape else 0
        for _ in range(3):
            observation = env.step(action)[0]
        results[spec.name] = observation.ravel()[:6].tolist()
print(json.dumps(results))
"""


def step_envs(package_name):
    """Return the start of each env's third observation, computed in a new interpreter."""
    output = subprocess.check_output([sys.executable, "-c", STEP_ENVS, package_name])
    return json.loads(output.splitlines()[-1])


def test_every_classic_control_env_steps():
    observations = step_envs("classic_control")
    assert {"CartPole", "MountainCar", "MountainCarContinuous", "Pendulum"} < observations.keys()
    # From unmodified Gymnasium 0.29.1 on NumPy 1.26.4.
    expected = [0.99872, 0.050589, 0.955004, -0.296594, 0.126304, -0.600593]
    assert observations["Acrobot"] == pytest.approx(expected, abs=1e-5)


def test_every_box2d_env_steps():
    pytest.importorskip("Box2D")
    observations = step_envs("box2d")
    assert {"BipedalWalker", "CarRacing", "LunarLander"} < observations.keys()
    # From unmodified Gymnasium 0.29.1 on NumPy 1.26.4.
    expected = [0.023077, 1.365556, 0.587397, -0.497829, -0.03522, -0.224785]
    assert observations["LunarLanderContinuous"] == pytest.approx(expected, abs=1e-5)

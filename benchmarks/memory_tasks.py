"""Envs whose observations omit what the expert has to remember, and recurrent experts for them."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np


class MemoryEnv(gym.Env):
    """An env that rewards success with 1. `select_action` is an expert that reads its state."""

    feature_names: Sequence[str]
    action_names: Sequence[str]
    max_steps = 100

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.step_count = 0
        self.reset_state()
        return self.get_observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.step_count += 1
        outcome = self.apply_action(action)
        terminated, is_success = outcome is not None, bool(outcome)
        truncated = not terminated and self.step_count >= self.max_steps
        info = {"is_success": is_success}
        return self.get_observation(), float(is_success), terminated, truncated, info

    def reset_state(self) -> None:
        raise NotImplementedError

    def get_observation(self) -> Any:
        raise NotImplementedError

    def apply_action(self, action: Any) -> bool | None:
        """Return whether the episode has succeeded, or None if it continues."""
        raise NotImplementedError

    def select_action(self) -> Any:
        raise NotImplementedError


class TMazeEnv(MemoryEnv):
    """After a corridor of 5 to 15 cells, turn to the side that the first observation shows."""

    feature_names = ("cue", "at_junction", "noise")
    action_names = ("forward", "up", "down")
    observation_space = gym.spaces.Box(-1, 1, (3,))
    action_space = gym.spaces.Discrete(3)
    distance: Any

    def reset_state(self) -> None:
        self.cue, self.distance = self.np_random.choice([-1, 1]), self.np_random.integers(5, 16)

    def get_observation(self) -> Any:
        cue = 0 if self.step_count else self.cue
        return np.array([cue, self.distance == 0, self.np_random.uniform(-1, 1)], np.float32)

    def apply_action(self, action: Any) -> bool | None:
        if action and not self.distance:
            return bool(action == self.select_action())
        self.distance = max(0, self.distance - (action == 0))
        return None

    def select_action(self) -> Any:
        return 0 if self.distance else 1 if self.cue > 0 else 2


class WaypointEnv(MemoryEnv):
    """Visit `waypoints` in order from a random position, which is all that is observed."""

    position: Any

    def __init__(self, waypoints: Sequence[Sequence[int]], size: int) -> None:
        self.waypoints, self.size, rank = np.array(waypoints), size, len(waypoints[0])
        self.feature_names = ("x", "y")[:rank]
        self.action_names = ("left", "right", "down", "up")[: 2 * rank]
        self.observation_space = gym.spaces.MultiDiscrete([size] * rank)
        self.action_space = gym.spaces.Discrete(2 * rank)

    def reset_state(self) -> None:
        self.position = self.np_random.integers(self.size, size=self.waypoints.shape[1])
        self.progress = int(self.is_at_waypoint(0))

    def get_observation(self) -> Any:
        return self.position.astype(self.observation_space.dtype)

    def apply_action(self, action: Any) -> bool | None:
        axis, direction = divmod(int(action), 2)
        self.position[axis] = np.clip(
            self.position[axis] + self.sample_step(direction), 0, self.size - 1
        )
        self.progress += self.is_at_waypoint(self.progress)
        return True if self.progress == len(self.waypoints) else None

    def select_action(self) -> Any:
        offsets = self.waypoints[self.progress] - self.position
        axis = int(np.argmax(np.abs(offsets) > 0.5))
        return 2 * axis + int(offsets[axis] > 0)

    def sample_step(self, direction: int) -> float:
        return 2 * direction - 1

    def is_at_waypoint(self, index: int) -> bool:
        return bool((np.abs(self.waypoints[index] - self.position) <= 0.5).all())


class ContinuousWaypointEnv(WaypointEnv):
    """Positions are real numbers and steps have random lengths, so no observation repeats."""

    def __init__(self, waypoints: Sequence[Sequence[int]], size: int) -> None:
        super().__init__(waypoints, size)
        self.observation_space = gym.spaces.Box(0, size - 1, self.waypoints.shape[1:])

    def reset_state(self) -> None:
        self.position = self.np_random.uniform(0, self.size - 1, self.waypoints.shape[1])
        self.progress = int(self.is_at_waypoint(0))

    def sample_step(self, direction: int) -> float:
        return (2 * direction - 1) * self.np_random.uniform(0.4, 0.6)


class ThermostatEnv(MemoryEnv):
    """Heat from below 18 degrees until above 22, within range and with at most 15 switches."""

    feature_names = ("temperature",)
    action_names = ("off", "heat")
    observation_space = gym.spaces.Box(0, 40, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset_state(self) -> None:
        self.temperature, self.is_heating, self.switch_count = self.np_random.uniform(17, 23), 0, 0

    def get_observation(self) -> Any:
        return np.array([self.temperature], np.float32)

    def apply_action(self, action: Any) -> bool | None:
        self.switch_count += action != self.is_heating
        self.is_heating = int(action)
        self.temperature += (2 * self.is_heating - 1) * self.np_random.uniform(0.2, 0.6)
        if self.switch_count > 15 or not 16 < self.temperature < 24:
            return False
        return True if self.step_count == self.max_steps else None

    def select_action(self) -> Any:
        return int(self.temperature < 18 or (self.is_heating and self.temperature < 22))


class SequenceEnv(MemoryEnv):
    """Press three keys in rotation for 12 steps. The observation is noise."""

    feature_names = ("noise",)
    action_names = ("a", "b", "c")
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(3)

    def reset_state(self) -> None:
        self.expected_key = 0

    def get_observation(self) -> Any:
        return self.np_random.random(1, np.float32)

    def apply_action(self, action: Any) -> bool | None:
        if action != self.expected_key:
            return False
        self.expected_key = self.step_count % 3
        return True if self.step_count == 12 else None

    def select_action(self) -> Any:
        return self.expected_key


def record_expert(env: MemoryEnv, episode_count: int, seed: int) -> list[Any]:
    """Return `imitation` trajectories of the env's expert."""
    from imitation.data.types import TrajectoryWithRew

    trajectories = []
    for episode in range(episode_count):
        observations, actions, rewards = [env.reset(seed=1000 * seed + episode)[0]], [], []
        terminated = truncated = False
        while not (terminated or truncated):
            actions.append(env.select_action())
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        arrays = np.array(observations), np.array(actions)
        trajectories.append(TrajectoryWithRew(*arrays, None, terminated, np.array(rewards)))
    return trajectories

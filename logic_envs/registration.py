"""Registration with Gymnasium.

Gymnasium 0.29 loads this module in the middle of `import gymnasium`, so nothing that
`logic_envs/__init__.py` imports may import gymnasium at the top level.
"""

from __future__ import annotations

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from logic_envs.gymnasium_backports import install_backports
from logic_envs.maze.dynamics import HORIZON

if TYPE_CHECKING:
    import gymnasium as gym

ENTRY_POINTS = {
    "LogicBlocksWorld-v0": "logic_envs.blocks_world.env:BlocksWorldEnv",
    "LogicSorting-v0": "logic_envs.sorting.env:SortingEnv",
    "LogicShortestPath-v0": "logic_envs.shortest_path.env:ShortestPathEnv",
}
OTHER_ENVS: dict[str, dict[str, Any]] = {
    "LogicMaze-v0": {"entry_point": "logic_envs.maze.env:MazeEnv", "max_episode_steps": HORIZON},
    "LogicObjectworld-v0": {
        "entry_point": "logic_envs.objectworld.env:ObjectworldEnv",
        "max_episode_steps": 8,
    },
    "LogicPDDL-v0": {"entry_point": "logic_envs.pddl.env:PDDLEnv"},
}
"""The arguments of `register` for the envs that have no `Task`."""


def register_envs() -> None:
    """Register every env that is not registered yet, and make Gymnasium 0.29 run on NumPy 2."""
    from gymnasium.envs.registration import register, registry

    if version("gymnasium").startswith("0."):
        install_backports()
    for env_id, entry_point in ENTRY_POINTS.items():
        if env_id not in registry:
            # Each env's module also defines its vector class, such as `SortingVectorEnv`.
            vector_entry_point = entry_point.removesuffix("Env") + "VectorEnv"
            register(env_id, entry_point=entry_point, vector_entry_point=vector_entry_point)
    for env_id, arguments in OTHER_ENVS.items():
        if env_id not in registry:
            register(env_id, **arguments)


def find_id(env: gym.Env | None) -> str | None:
    """Return the registered id of `env`, which may be wrapped, or None for any other env."""
    env_class = type(env and env.unwrapped)
    entry_point = f"{env_class.__module__}:{env_class.__name__}"
    return next(
        (env_id for env_id, registered in ENTRY_POINTS.items() if registered == entry_point), None
    )


def get_env_id(env: gym.Env) -> str:
    """Return the registered id of `env`, and raise `ValueError` if it has none."""
    if env_id := find_id(env):
        return env_id
    name = type(env.unwrapped).__name__
    raise ValueError(f"{name} is not a registered env. Expected one of: {', '.join(ENTRY_POINTS)}.")

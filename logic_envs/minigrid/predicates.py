"""Relations between the agent and each class of object, in any MiniGrid env and at any size."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from logic_envs.core.vocabulary import Facts, Predicate, Schema, Vocabulary
from logic_envs.minigrid import observation as encoding
from logic_envs.minigrid.paths import MOVES, PoseGraph

_PORTABLE_CLASSES = ("key", "ball", "box", "mission_object", "matching_key")
_TARGET_CLASSES = (*_PORTABLE_CLASSES, "goal", "closed_door", "locked_door", "unlockable_door")
_OBJECT_CLASSES = (*_TARGET_CLASSES, "open_door", "wall", "lava", "nothing")


@dataclass(frozen=True)
class _Relation:
    """A labelling function for one class. Unlike a `partial`, it equals its copies."""

    function: Callable[[str, Facts], np.ndarray]
    name: str

    def __call__(self, facts: Facts) -> np.ndarray:
        return self.function(self.name, facts)


class _Scene:
    """The objects of N observations. Object C, after the C cells, is the carried one."""

    def __init__(self, observations: np.ndarray) -> None:
        # An empty border keeps a move from wrapping around in a grid without outer walls.
        padded = np.pad(observations, ((0, 0), (1, 1), (1, 1), (0, 0)))
        count, width, height, channel_count = padded.shape
        cells = padded.reshape(count, width * height, channel_count)
        self.rows = np.arange(count)
        cell = cells[..., encoding.DIRECTION].argmax(axis=1)
        agent = cells[self.rows, cell]
        direction, offsets = agent[:, encoding.DIRECTION] - 1, np.array([height, 1, -height, -1])
        self.front_cell = cell + offsets[direction]
        objects = [cells[..., encoding.CELL], agent[:, None, encoding.CARRIED]]
        self.classes = _classify_objects(np.concatenate(objects, axis=1))
        self._graph = PoseGraph(self.classes["passable"][:, :-1], offsets, cell, direction)
        self._paths: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def search_paths(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return `PoseGraph.search_paths` to the class `name`. Only a goal is entered."""
        if name not in self._paths:
            cells = self.classes[name][:, :-1]
            self._paths[name] = self._graph.search_paths(
                np.repeat(cells[:, None], 4, axis=1)
                if name == "goal"
                else self._graph.find_poses_facing(cells)
            )
        return self._paths[name]


def find_grid_vocabulary(env: Any) -> Vocabulary | None:
    """Return the vocabulary if the env or `VecEnv` has the spaces of `GridObservation`."""
    space, has_all_actions = (
        env.observation_space,
        env.action_space == spaces.Discrete(encoding.ACTION_COUNT),
    )
    if isinstance(space, encoding.GridSpace) and has_all_actions:
        return VOCABULARY.only(VOCABULARY.predicates)
    if encoding.is_minigrid_env(env) and len(space.shape or ()) == 3:
        warnings.warn(
            "Rules over the entries of a MiniGrid image are slow to fit and do not generalise. "
            + encoding.WRAPPER_HINT,
            stacklevel=2,
        )
    return None


def _classify_objects(objects: np.ndarray) -> dict[str, np.ndarray]:
    """Map each class to its `[N, C + 1]` mask, given the `[N, C + 1, 4]` objects."""
    kind, state = objects[..., encoding.KIND], objects[..., encoding.STATE]
    color_bit = 1 << objects[..., encoding.COLOR].astype(np.int32)
    key, door = kind == encoding.KEY, kind == encoding.DOOR
    locked_door = door & (state == encoding.LOCKED)
    lock_colors = np.bitwise_or.reduce(color_bit * locked_door, axis=1, keepdims=True)
    return {
        "key": key,
        "ball": kind == encoding.BALL,
        "box": kind == encoding.BOX,
        "goal": kind == encoding.GOAL,
        "wall": kind == encoding.WALL,
        "lava": kind == encoding.LAVA,
        "nothing": kind == encoding.EMPTY,
        "mission_object": objects[..., encoding.IN_MISSION] > 0,
        "matching_key": key & (color_bit & lock_colors > 0),
        "open_door": door & (state == encoding.OPEN),
        "closed_door": door & (state == encoding.CLOSED),
        "locked_door": locked_door,
        "unlockable_door": locked_door & key[:, -1:] & (color_bit == color_bit[:, -1:]),
        "passable": (kind == encoding.EMPTY) | (kind == encoding.FLOOR) | (door & ~locked_door),
    }


def _get_scene(facts: Facts) -> _Scene:
    if _Scene not in facts.memo:
        facts.memo[_Scene] = _Scene(facts.observations)
    return facts.memo[_Scene]


def _is_in_front(name: str, facts: Facts) -> np.ndarray:
    scene = _get_scene(facts)
    return scene.classes[name][scene.rows, scene.front_cell]


def _is_carried(name: str, facts: Facts) -> np.ndarray:
    return _get_scene(facts).classes[name][:, -1]


def _is_reachable(name: str, facts: Facts) -> np.ndarray:
    return _get_scene(facts).search_paths(name)[0]


def _find_closer_moves(name: str, facts: Facts) -> np.ndarray:
    return _get_scene(facts).search_paths(name)[1]


def _select_move(name: str, facts: Facts) -> np.ndarray:
    return np.tile(np.array(MOVES) == name, (len(facts), 1))


def _list_legal_moves(facts: Facts) -> np.ndarray:
    return np.ones((len(facts), len(MOVES)), dtype=bool)


def _build_vocabulary() -> Vocabulary:
    # It has no goal predicate, because each task has its own condition of success.
    vocabulary = Vocabulary("MiniGrid")
    vocabulary.add_schema(Schema("move", 1, _list_legal_moves))
    for action in ("pickup", "drop", "toggle", "done"):
        vocabulary.add_schema(Schema(action))
    relations: list[tuple[str, int, Callable[..., np.ndarray], tuple[str, ...], str]] = [
        ("{}_in_front", 0, _is_in_front, _OBJECT_CLASSES, "The agent faces: {}."),
        ("carrying_{}", 0, _is_carried, (*_PORTABLE_CLASSES, "nothing"), "The agent holds: {}."),
        ("{}_reachable", 0, _is_reachable, _TARGET_CLASSES, "A path leads to a {}."),
        ("closer_to_{}", 1, _find_closer_moves, _TARGET_CLASSES, "X shortens the path to a {}."),
        ("{}", 1, _select_move, MOVES, "X is the action {}."),
    ]
    for template, arity, function, names, doc in relations:
        for name in names:
            description = doc.format(name.replace("_", " "))
            vocabulary.add_predicate(
                Predicate(template.format(name), arity, _Relation(function, name), description)
            )
    return vocabulary


VOCABULARY = _build_vocabulary()

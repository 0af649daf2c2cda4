"""The vocabulary. The objects are the nodes 0..m-1."""

import numpy as np

from logic_envs.core.vocabulary import Facts, Vocabulary
from logic_envs.shortest_path import dynamics


def _mask_present(facts: Facts) -> np.ndarray:
    return _list_nodes(facts) < facts.observations[:, :1]


VOCABULARY = Vocabulary("ShortestPath", actions=["wait"], goal="solved", present=_mask_present)


@VOCABULARY.action(1, preconditions=["adjacent"])
def go(facts: Facts) -> np.ndarray:
    """Walk to the neighbouring node X."""
    return dynamics.legal(facts.observations, facts["solved"])[:, 1:]


@VOCABULARY.predicate()
def solved(facts: Facts) -> np.ndarray:
    """The agent is at the target."""
    return dynamics.solved(facts.observations)


@VOCABULARY.predicate(2, primitive=True)
def edge(facts: Facts) -> np.ndarray:
    """An edge joins X and Y."""
    return dynamics.get_adjacency(facts.observations) != 0


@VOCABULARY.predicate(1, primitive=True)
def current(facts: Facts) -> np.ndarray:
    """The agent is at X."""
    return _list_nodes(facts) == facts.observations[:, [dynamics.CURRENT]]


@VOCABULARY.predicate(1, primitive=True)
def target(facts: Facts) -> np.ndarray:
    """X is the target."""
    return _list_nodes(facts) == facts.observations[:, [dynamics.TARGET]]


@VOCABULARY.predicate(1)
def adjacent(facts: Facts) -> np.ndarray:
    """An edge joins X and the agent's node."""
    return facts["edge"][facts["current"]]


@VOCABULARY.predicate(1)
def next_to_target(facts: Facts) -> np.ndarray:
    """An edge joins X and the target."""
    return facts["edge"][facts["target"]]


@VOCABULARY.predicate(1)
def closer(facts: Facts) -> np.ndarray:
    """X is fewer edges from the target than the agent is."""
    hops = dynamics.compute_distances(
        facts["edge"], facts["target"][:, None], len(_list_nodes(facts))
    )[:, 0]
    return hops < hops[facts["current"]][:, None]


@VOCABULARY.predicate(1)
def dead_end(facts: Facts) -> np.ndarray:
    """X has exactly one edge."""
    return facts["edge"].sum(axis=2) == 1


@VOCABULARY.predicate(1)
def busier(facts: Facts) -> np.ndarray:
    """X has more edges than the agent's node."""
    degrees = facts["edge"].sum(axis=2)
    return degrees > degrees[facts["current"]][:, None]


def _list_nodes(facts: Facts) -> np.ndarray:
    return np.arange(dynamics.get_capacity(facts.observations))

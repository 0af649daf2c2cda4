"""A cache of the latest batch's patterns, which the policy and then the reward net both read."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from logic_envs import Facts, Vocabulary
from logic_reward.rules.patterns import GroundActions, ground_atoms
from logic_reward.rules.rule import Atom

_cache: WeakKeyDictionary[Vocabulary, tuple[object, GroundActions]] = WeakKeyDictionary()


def get_legal_actions(facts: Facts, atoms: Sequence[Atom]) -> GroundActions:
    """Return the legal actions with their patterns, caching one batch per vocabulary."""
    states = facts.observations
    key = states.shape, states.dtype, states.tobytes(), tuple(atoms)
    cached_key, legal = _cache.get(facts.vocabulary, (None, None))
    if legal is None or cached_key != key:
        legal = ground_atoms(facts, atoms)
        _cache[facts.vocabulary] = key, legal
    return legal

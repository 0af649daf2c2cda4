"""Predicate invention: enumerate expressions, offer the best to the search, and repeat."""

from logic_reward.search.invention.rounds import invent_predicates

__all__ = ["invent_predicates"]

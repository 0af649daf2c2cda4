"""Decisions, the learner's only input, and the adapters that make them."""

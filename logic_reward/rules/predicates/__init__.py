"""Predicates that are data: column tests, written conditions and invented expressions."""

"""Convert a validated log to predicates and decisions."""

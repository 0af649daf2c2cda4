"""The losses that a search can minimise, and the Newton solver that fits their weights."""

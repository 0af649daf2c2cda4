"""Arrange flat rule sets as trees, by backward reasoning from the goal."""

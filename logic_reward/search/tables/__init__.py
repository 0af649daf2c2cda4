"""The evaluator and the operators with which the search reads a table."""

"""The steps of a fit, in order, for demonstrations and for tables."""

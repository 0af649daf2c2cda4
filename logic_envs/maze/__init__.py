"""A continuous maze whose wall can move."""

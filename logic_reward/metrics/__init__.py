"""Measure fitted trees: scores, baselines, and statistics of each rule."""

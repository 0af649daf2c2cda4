"""Sorting: order an array by swaps."""

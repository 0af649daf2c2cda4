"""Data preparation for next-visit diagnosis prediction."""

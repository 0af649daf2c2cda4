"""The baseline methods, one per module."""

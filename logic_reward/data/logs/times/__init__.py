"""Parsing the time column into sort keys."""

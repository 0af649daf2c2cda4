"""Render a model as one self-contained HTML page."""

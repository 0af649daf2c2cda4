"""Generate documentation from the code: `python -m docs.generate`."""

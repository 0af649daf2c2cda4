"""Learn and run lifted rules for any STRIPS domain."""

"""The time and memory of every public feature, from Python and from the command line."""

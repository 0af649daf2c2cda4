"""Read, validate and label demonstrations that were recorded in an env."""

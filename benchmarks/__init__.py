"""The benchmark suite. `python -m benchmarks` runs every benchmark."""

"""Train the tree generator's shipped weights on generated tasks: `python -m pretraining`."""

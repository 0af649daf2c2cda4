"""Applications of the learner to clinical data."""

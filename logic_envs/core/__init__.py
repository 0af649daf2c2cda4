"""Code that all tasks share: vocabularies, facts, the simulator and its Gymnasium adapters."""

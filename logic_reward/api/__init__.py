"""The calls that most users need: `fit`, `load` and the model."""

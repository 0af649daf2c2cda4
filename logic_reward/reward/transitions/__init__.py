"""The transition models, which supply the expectations over successors."""

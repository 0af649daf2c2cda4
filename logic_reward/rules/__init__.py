"""Rules and trees, their text form and their evaluation. This package does not import torch."""

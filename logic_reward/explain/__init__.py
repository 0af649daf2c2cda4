"""Episode explanations, reports and exports. This package does not import torch."""

"""The adversarial loop, and what it needs around it."""

"""Choose among the rule sets that a search found: by cross-validation, or by rollouts."""

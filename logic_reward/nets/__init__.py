"""The reward net and the policy: torch modules over the patterns of legal actions."""

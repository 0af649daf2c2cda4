"""Reward recovery: by maximum causal entropy, or by PQR (section 4.2) if there is an anchor."""

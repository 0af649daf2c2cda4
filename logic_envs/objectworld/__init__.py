"""Objectworld (Levine, Popović and Koltun 2011): a reward that depends on nearby objects."""

"""Propose rules with linear conditions and terms, for actions that depend on numeric features."""

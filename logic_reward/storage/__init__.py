"""Stored files: JSON and safetensors, with no code."""

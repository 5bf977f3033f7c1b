"""Automatic differentiation, and what else makes a model a training step."""

"""Compares a model with the interpreter, and finds the pass and the kernel where they part."""

from .blame import check_outputs

__all__ = ["check_outputs"]

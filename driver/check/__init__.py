"""Compares a model with the interpreter, and finds the pass and the kernel where they part."""

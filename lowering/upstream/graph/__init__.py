"""Rebuilds upstream's operations on tensors and scalars as ``nn`` and ``te.compute``."""

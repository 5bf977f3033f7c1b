"""Rewrites that let contractions read narrow operands."""

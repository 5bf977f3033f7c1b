"""Rewrites within one level of the IR."""

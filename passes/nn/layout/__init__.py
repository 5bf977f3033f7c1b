"""Rewrites that choose layouts and algorithms, and move work on weights to link time."""

"""Rewrites that make a graph smaller or canonical, on any target."""

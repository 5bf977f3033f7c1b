"""Passes on loops over memrefs, and what they share."""

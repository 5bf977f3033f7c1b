"""Rewrites of loop nests."""

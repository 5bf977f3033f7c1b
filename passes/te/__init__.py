"""Rewrites of kernels."""

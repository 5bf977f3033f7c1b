"""Kernels that users write themselves, and the adapters that make them launchable."""

from .registration import register_kernel

__all__ = ["register_kernel"]

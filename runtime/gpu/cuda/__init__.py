"""Runs programs on NVIDIA GPUs. Nothing here is imported until a model asks for one."""

"""Runs programs on AMD GPUs. Nothing here is imported until a model asks for one."""

"""Runs a program on GPUs: the executor, and the devices of CUDA, ROCm and HLSL beneath it."""

"""Runs a program on the CPU: the executor and its thread pool."""

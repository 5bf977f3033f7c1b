"""Schedules by hand: their steps, and the kernels that those describe."""

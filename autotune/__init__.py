"""Tuning while models run, during a window of steps. docs/guides/tuning.md describes it."""

from .config import disable, enable, is_tuning, set_config, set_range, status, update
from .records import merge_records

__all__ = [
    "disable",
    "enable",
    "is_tuning",
    "merge_records",
    "set_config",
    "set_range",
    "status",
    "update",
]

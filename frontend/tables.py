"""Gathers the rules of a package, so that no list has to name its modules."""

from __future__ import annotations

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def tables_in(package: str) -> list[Any]:
    """The table ``rule`` of each module."""
    modules = iter_modules(import_module(package).__path__, f"{package}.")
    return [import_module(module.name).rule for module in modules]

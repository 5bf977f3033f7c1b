"""Writes, builds and calls standalone projects."""

from .building import build, cmake, compile_c, export, needs, run
from .library import CallError, Library

__all__ = ["CallError", "Library", "build", "cmake", "compile_c", "export", "needs", "run"]

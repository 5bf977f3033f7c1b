"""NVIDIA's Python bindings, which only the ``cuda`` extra installs."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ....errors import DeviceError

INSTALL_ADVICE = "install it with: pip install 'lamina[cuda]'"


def import_bindings(name: str) -> Any:
    """The module ``cuda.bindings.<name>``."""
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise DeviceError(f"CUDA needs the package cuda-bindings: {INSTALL_ADVICE}") from error

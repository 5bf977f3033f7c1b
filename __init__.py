"""Lamina: an MLIR-style deep-learning compiler in Python.

The names in ``__all__`` load on first use, so that running a model does not import the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import DeviceError, InputError, InvalidModelError, LaminaError, UnsupportedError

if TYPE_CHECKING:
    from .dialects.text import print_module, save_module
    from .driver.api import compile, grad, import_model, interpret, run_pipeline
    from .driver.extensions import load_extension
    from .driver.hand_written import register_kernel
    from .driver.jit_config import JitConfig
    from .driver.loading import load
    from .driver.trainer import Trainer
    from .runtime.model import Model

__all__ = [
    "DeviceError",
    "InputError",
    "InvalidModelError",
    "JitConfig",
    "LaminaError",
    "Model",
    "Trainer",
    "UnsupportedError",
    "compile",
    "grad",
    "import_model",
    "interpret",
    "load",
    "load_extension",
    "print_module",
    "register_kernel",
    "run_pipeline",
    "save_module",
]

_HOMES = {
    "JitConfig": ".driver.jit_config",
    "Model": ".runtime.model",
    "Trainer": ".driver.trainer",
    "compile": ".driver.api",
    "grad": ".driver.api",
    "import_model": ".driver.api",
    "interpret": ".driver.api",
    "load": ".driver.loading",
    "load_extension": ".driver.extensions",
    "print_module": ".dialects.text",
    "register_kernel": ".driver.hand_written",
    "run_pipeline": ".driver.api",
    "save_module": ".dialects.text",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lamina' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__

"""Lamina: an MLIR-style deep-learning compiler in Python.

The names in ``__all__`` load on first use, so that running a model does not import the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import DeviceError, InputError, InvalidModelError, LaminaError, UnsupportedError
from .runtime.launcher import watch_for_failure as _watch_for_failure

if TYPE_CHECKING:
    from . import autodiff, autotune, onnx_backend, te
    from .autodiff import differentiate, get_variables, register_variables
    from .dialects.text import print_module, save_module
    from .driver.api import compile, grad, import_model, interpret, run_pipeline
    from .driver.build import build, build_to_func, lower, schedule
    from .driver.build_config import build_config
    from .driver.cuda_meta import dump_cuda_meta
    from .driver.extensions import load_extension, register_op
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
    "autodiff",
    "autotune",
    "build",
    "build_config",
    "build_to_func",
    "compile",
    "differentiate",
    "dump_cuda_meta",
    "get_variables",
    "grad",
    "import_model",
    "interpret",
    "load",
    "load_extension",
    "lower",
    "onnx_backend",
    "print_module",
    "register_kernel",
    "register_op",
    "register_variables",
    "run_pipeline",
    "save_module",
    "schedule",
    "te",
]

_HOMES = {
    "JitConfig": ".driver.jit_config",
    "Model": ".runtime.model",
    "Trainer": ".driver.trainer",
    "build": ".driver.build",
    "build_config": ".driver.build_config",
    "build_to_func": ".driver.build",
    "compile": ".driver.api",
    "differentiate": ".autodiff",
    "dump_cuda_meta": ".driver.cuda_meta",
    "get_variables": ".autodiff",
    "grad": ".driver.api",
    "import_model": ".driver.api",
    "interpret": ".driver.api",
    "load": ".driver.loading",
    "load_extension": ".driver.extensions",
    "lower": ".driver.build",
    "print_module": ".dialects.text",
    "register_kernel": ".driver.hand_written",
    "register_op": ".driver.extensions",
    "register_variables": ".autodiff",
    "run_pipeline": ".driver.api",
    "save_module": ".dialects.text",
    "schedule": ".driver.build",
}

_watch_for_failure()


def __getattr__(name: str) -> Any:
    if name in ("autodiff", "autotune", "onnx_backend", "te"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'lamina' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__

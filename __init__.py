"""Lamina: an MLIR-style deep-learning compiler in Python.

The names in ``__all__`` load on first use, so that running a model does not import the compiler.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import DeviceError, InputError, InvalidModelError, LaminaError, UnsupportedError
from .runtime.system.launcher import watch_for_failure as _watch_for_failure

if TYPE_CHECKING:
    from . import autodiff, autotune, onnx_backend, te
    from .api.build import build, build_to_func, lower, schedule
    from .api.build_config import build_config
    from .api.cuda_meta import dump_cuda_meta
    from .api.kernel import kernel
    from .api.loading import load
    from .api.models import compile, grad, import_model, interpret, run_pipeline
    from .api.trainer import Trainer
    from .autodiff import differentiate, get_variables, register_variables
    from .backends.hand_written.registration import register_kernel
    from .dialects.text import print_module, save_module
    from .driver.extensions import load_extension, register_op
    from .driver.jit_config import JitConfig
    from .frontend.kernel.iterators import parallel, tiles
    from .passes.rules import rule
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
    "kernel",
    "load",
    "load_extension",
    "lower",
    "onnx_backend",
    "parallel",
    "print_module",
    "register_kernel",
    "register_op",
    "register_variables",
    "rule",
    "run_pipeline",
    "save_module",
    "schedule",
    "te",
    "tiles",
]

_NAMES_BY_MODULE = {
    ".api.build": ("build", "build_to_func", "lower", "schedule"),
    ".api.build_config": ("build_config",),
    ".api.cuda_meta": ("dump_cuda_meta",),
    ".api.kernel": ("kernel",),
    ".api.loading": ("load",),
    ".api.models": ("compile", "grad", "import_model", "interpret", "run_pipeline"),
    ".api.trainer": ("Trainer",),
    ".autodiff": ("differentiate", "get_variables", "register_variables"),
    ".backends.hand_written.registration": ("register_kernel",),
    ".dialects.text": ("print_module", "save_module"),
    ".driver.extensions": ("load_extension", "register_op"),
    ".driver.jit_config": ("JitConfig",),
    ".passes.rules": ("rule",),
    ".frontend.kernel.iterators": ("parallel", "tiles"),
    ".runtime.model": ("Model",),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

_watch_for_failure()


def __getattr__(name: str) -> Any:
    if name in ("autodiff", "autotune", "onnx_backend", "te"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'lamina' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__

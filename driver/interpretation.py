"""The reference outputs of a model, whose import may depend on the call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..core.guards import BrokenGuardError, Facts
from ..dialects.context import make_context
from ..dialects.entry import function_signature, main_function, takes_memrefs
from ..dialects.interpreter import RULES, Budget, Interpreter, interpret_main, interpret_module
from ..frontend.stablehlo.to_nn import convert_stablehlo
from ..passes.nn.kv_cache import KvCachePass
from ..runtime.model_build import Build
from ..runtime.settings import RunSettings
from ..runtime.signature import Signature, UndecidedError
from ..runtime.specialisations import Specialisations
from ..runtime.written_inputs import destinations, returned, write_back
from .link.kernels import compile_kernels
from .pass_manager import PassManager
from .sources.conversion import converted_if_program
from .sources.files import file_format, is_onnx_proto, source_path
from .sources.reading import load_module
from .sources.snapshot import Snapshot


def interpret_source(module: Any, feeds: Mapping[str, Any]) -> list[np.ndarray]:
    source, path = converted_if_program(module), source_path(module)
    if (
        isinstance(source, Snapshot)
        or is_onnx_proto(source)
        or (path and file_format(path) != "mlir")
    ):
        return interpret_specialisations(partial(_loaded, source), feeds)
    writes = takes_memrefs(main_function(module := _loaded(source)))
    signature, outputs = all_outputs(module, feeds)
    if writes:
        return write_back(outputs, destinations(signature, feeds))
    return returned(signature, outputs)


def _loaded(source: Any, facts: Facts | None = None) -> ModuleOp:
    """With the inputs that the compiled model has: a GGUF model keeps its own cache."""
    KvCachePass().apply(make_context(), module := load_module(source, {}, facts=facts))
    return module


def all_outputs(
    module: ModuleOp, feeds: Mapping[str, Any], budget: Budget | None = None
) -> tuple[Signature, list[np.ndarray]]:
    """With the new values of written inputs. It writes no feed, and may change the module."""
    convert_stablehlo(module)
    if any(op.name in ("simd.kernel", "simt.kernel") for op in module.ops):
        # Those have no NumPy meaning, so they run through unoptimised LLVM, or on the GPU.
        return compiled_outputs(module, feeds, {}, optimise=False)
    return interpret_main(module, feeds, Interpreter(RULES, {}, budget=budget))


def compiled_outputs(
    module: ModuleOp, feeds: Mapping[str, Any], options: Mapping[str, Any], *, optimise: bool
) -> tuple[Signature, list[np.ndarray]]:
    """Lowers the module in place. ``optimise`` is for LLVM."""
    (manager := PassManager(module, options)).run_through("plan")
    codes = compile_kernels(module, optimise=optimise).codes
    build = manager.context.link(module, codes, RunSettings())._build
    return build.program.signature, build.serve(Build.run, build.executor.convert(feeds))


def interpret_specialisations(
    load: Callable[[Facts], ModuleOp], feeds: Mapping[str, Any]
) -> list[np.ndarray]:
    """Imports the model again where a guard fails, just as a compiled one would."""

    def imported(facts: Facts) -> ModuleOp | Signature:
        try:
            return load(facts)
        except UndecidedError as error:
            return error.signature

    def attempt(model: ModuleOp | Signature) -> list[np.ndarray]:
        if isinstance(model, Signature):
            raise model.unmet_needs(model.bind_symbols([x.shape for x in model.convert(feeds)]))
        return interpret_module(model, feeds)

    first = imported(Facts())
    try:
        return attempt(first)
    except BrokenGuardError as failure:
        signature = (
            first if isinstance(first, Signature) else function_signature(main_function(first))
        )
        names = (spec.name for spec in signature.inputs)
        inputs = dict(zip(names, signature.convert(feeds), strict=True))
        return Specialisations(imported).serve(failure, inputs, attempt)

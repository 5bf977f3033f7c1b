"""The reference outputs of a model, whose import may depend on the call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..core.guards import BrokenGuardError, Facts
from ..dialects.entry import function_signature, main_function, memref_inputs
from ..dialects.interpreter import RULES, Budget, Interpreter, interpret_main, interpret_module
from ..runtime.model_build import Build
from ..runtime.settings import RunSettings
from ..runtime.signature import Signature, UndecidedError
from ..runtime.specialisations import Specialisations
from ..runtime.written_inputs import WRITTEN, destinations, is_written, returned, write_back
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
        return interpret_specialisations(lambda facts: load_module(source, {}, facts=facts), feeds)
    memrefs = memref_inputs(main_function(module := load_module(source, {})))
    signature, outputs = all_outputs(module, feeds)
    pairs = zip(signature.outputs, outputs, strict=True)
    written = [
        (x, array)
        for x, array in pairs
        if x.name.removeprefix(WRITTEN) in memrefs and is_written(x.name)
    ]
    targets = destinations(replace(signature, outputs=tuple(x for x, _ in written)), feeds)
    write_back([array for _, array in written], targets)
    return returned(signature, outputs)


def all_outputs(
    module: ModuleOp, feeds: Mapping[str, Any], budget: Budget | None = None
) -> tuple[Signature, list[np.ndarray]]:
    """With the new values of written inputs. It writes no feed, and may change the module."""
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

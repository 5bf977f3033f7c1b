"""``torch.compile(module, backend="lamina")``, for inference. PyTorch finds it by entry point.

AOTAutograd makes each captured graph functional, and applies its mutations and aliases afterwards.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import OptionError, UnsupportedError
from ..frontend.converters import require
from ..frontend.torch.captured import CapturedGraph, decompositions
from ..runtime.dtypes import dtype_name, dtype_named
from ..runtime.model import Model
from .api import compile

torch = require("torch", "torch")

_MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "reduce-overhead": {},  # A graph is already one native call.
    "max-autotune": {"kernel_tuning": True},
    "max-autotune-no-cudagraphs": {"kernel_tuning": True},
}


def compile_graph(
    graph: Any,
    examples: Sequence[Any],
    *,
    mode: str = "default",
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """``options`` are ``lamina.compile``'s keywords, and ``freeze_weights``."""
    if mode not in _MODES:
        raise OptionError(f"mode must be one of {', '.join(map(repr, _MODES))}, got {mode!r}")
    keywords = {**_MODES[mode], **(options or {})}
    freezes = keywords.pop("freeze_weights", False)

    def forward(functional: Any, _: Sequence[Any]) -> Callable[..., Any]:
        metadata = torch._guards.TracingContext.get().fw_metadata
        weights = {*metadata.static_input_indices} - {*metadata.mutated_inp_runtime_indices}
        runner = _Runner(CapturedGraph(functional, weights if freezes else ()), keywords)
        return torch._functorch.aot_autograd.make_boxed_func(runner.run)

    compiler = require("torch._dynamo.backends.common", "torch").aot_autograd(
        fw_compiler=forward, bw_compiler=lambda *_: _refuse, decompositions=decompositions()
    )
    with torch.no_grad():  # Or the graph would also give what a backward pass needs.
        run = compiler(graph, examples)
    if any(torch.is_tensor(x) and x.requires_grad for x in examples) and torch.is_grad_enabled():
        return lambda *args: _WithoutBackward.apply(run, *args)
    return run


def _refuse(*_: Any) -> Any:
    raise UnsupportedError(
        "the back end 'lamina' compiles for inference, so no gradient passes through it; "
        "lamina.Trainer trains an exported program"
    )


class _WithoutBackward(torch.autograd.Function):
    """Makes ``backward`` an error, where it would quietly miss the compiled part's weights."""

    @staticmethod
    def forward(_: Any, run: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
        return tuple(run(*args))

    backward = staticmethod(_refuse)


@dataclass(frozen=True)
class _Compiled:
    model: Model
    versions: list[tuple[int, int]]
    """Of the frozen weights."""


class _Runner:
    """Compiles at the first call, since exporting needs real tensors, and then as it must."""

    def __init__(self, graph: CapturedGraph, keywords: Mapping[str, Any]) -> None:
        self._graph, self._keywords = graph, keywords
        self._compiled: dict[tuple[Any, ...], _Compiled] = {}
        self._needs_shapes = False
        """Whether exporting fixes an extent that ``torch.compile`` leaves open."""

    def run(self, *args: Any) -> list[Any]:
        inputs, weights = self._graph.inputs(args), [args[n] for n in self._graph.frozen]
        versions = [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in weights]
        compiled = self._compiled.get(self._key(args, inputs))
        if compiled is None or compiled.versions != versions:
            compiled = _Compiled(self._compile(args, inputs), versions)
            self._compiled[key := self._key(args, inputs)] = compiled
            for weight in weights:  # Another tensor may then take its id.
                weakref.finalize(weight, self._compiled.pop, key, None)
        model = compiled.model
        feeds = {x.name: _array(t) for x, t in zip(model.inputs, inputs.values(), strict=True)}
        return self._graph.results([_tensor(array) for array in model.run(feeds)])

    def _key(self, args: Sequence[Any], inputs: Mapping[int, Any]) -> tuple[Any, ...]:
        """Modules of one class share a graph, so frozen weights count by their identity."""
        return (
            *self._graph.fixed_numbers(args).items(),
            *(id(args[n]) for n in self._graph.frozen),
            *(x.shape for x in inputs.values() if self._needs_shapes),
        )

    def _compile(self, args: Sequence[Any], inputs: Mapping[int, Any]) -> Model:
        gpu = "rocm" if torch.version.hip else "cuda"  # PyTorch calls both of them CUDA.
        device = gpu if any(x.is_cuda for x in inputs.values()) else "cpu"
        # Tracing must not see the modes that the caller and AOTAutograd run the graph under.
        no_modes = torch.utils._python_dispatch._disable_current_modes()
        with no_modes, torch.inference_mode(False), torch.no_grad():
            model = compile(self._graph.export(args), **{"device": device, **self._keywords})
        self._needs_shapes |= any(
            isinstance(spec.shape[axis], int)
            for spec, position in zip(model.inputs, inputs, strict=True)
            for axis in self._graph.open_axes(position)
        )
        return model


def _array(tensor: Any) -> Any:
    if not tensor.is_cpu:
        return tensor
    if tensor.dtype == torch.bfloat16:  # NumPy's DLPack does not know it.
        return tensor.view(torch.int16).numpy().view(dtype_named("bf16"))
    return tensor.numpy(force=True)


def _tensor(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array)
    if dtype_name(array.dtype) == "bf16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)

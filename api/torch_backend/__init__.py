"""``torch.compile(module, backend="lamina")``. PyTorch finds it by entry point.

AOTAutograd makes each captured graph functional, derives its backward graph, and afterwards applies
its mutations and aliases.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ...core.garbage import rare_collections
from ...errors import OptionError
from ...frontend.converters import require
from ...frontend.torch.traced import torch
from .compiled_graph import CompiledGraph, Settings

_MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "reduce-overhead": {},  # A graph is already one native call.
    "max-autotune": {"kernel_tuning": True},
    "max-autotune-no-cudagraphs": {"kernel_tuning": True},
}


@rare_collections()
def compile_graph(
    graph: Any,
    examples: Sequence[Any],
    *,
    mode: str = "default",
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """``options`` are ``lamina.compile``'s keywords, ``fallback`` and ``freeze_weights``."""
    if mode not in _MODES:
        raise OptionError(f"mode must be one of {', '.join(map(repr, _MODES))}, got {mode!r}")
    keywords = {**_MODES[mode], **(options or {})}
    freezes = keywords.pop("freeze_weights", False)
    settings = Settings(keywords.pop("fallback", True), keywords)

    def forward(functional: Any, _: Sequence[Any], *, trains: bool = True) -> CompiledGraph:
        facts = torch._guards.TracingContext.get().fw_metadata
        facts.bw_donated_idxs = []  # Saved tensors are only read, so retain_graph is safe.
        weights = {*facts.static_input_indices} - {*facts.mutated_inp_runtime_indices}
        frozen = [n for n in weights if not (trains and facts.input_info[n].requires_grad)]
        results = len(functional.graph.output_node().args[0])
        first_saved = facts.num_forward if trains else results
        return CompiledGraph(functional, settings, frozen if freezes else (), first_saved)

    compiler = require("torch._dynamo.backends.common", "torch").aot_autograd(
        fw_compiler=forward,
        bw_compiler=lambda functional, _: CompiledGraph(functional, settings),
        inference_compiler=partial(forward, trains=False),
    )
    # A decomposition may assume something of the sizes, which only now can still become a guard.
    with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
        return compiler(graph, examples)

"""A functional ATen graph, as the function that AOTAutograd calls."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import UnsupportedError
from ...frontend.torch.traced import torch
from ...runtime.model import Model
from ..log import logger, logging_at
from .draws import separate_dropout_masks
from .layouts import Layout
from .saved_layouts import save_bases, saved_layouts
from .splitting import Split
from .stitching import Stitcher


@dataclass(frozen=True)
class Settings:
    """What a forward graph and its backward graph share."""

    fallback: bool
    keywords: Mapping[str, Any]
    saved: dict[str, Layout] = field(default_factory=dict)
    """The layouts that the forward graph chose, by the names of the backward one's arguments."""


class _Models(NamedTuple):
    models: list[Model]
    versions: list[tuple[int, int]]
    """Of the frozen weights."""


class CompiledGraph:
    """The arguments at ``frozen`` become constants. Results from ``first_saved`` on are saved."""

    def __init__(
        self,
        module: Any,
        settings: Settings,
        frozen: Collection[int] = (),
        first_saved: int | None = None,
    ) -> None:
        self._boxed_call = True  # On the instance, from which Dynamo's wrapper copies it.
        graph, self._settings = module.graph, settings
        given = dict(settings.saved) if first_saved is None else {}
        names = [] if first_saved is None else save_bases(graph, first_saved)
        separate_dropout_masks(graph)
        split = Split(graph)
        wanted = {} if first_saved is None else saved_layouts(graph, split, first_saved)
        saved = zip(names, graph.output_node().args[0][first_saved:], strict=False)
        settings.saved.update((name, wanted[x]) for name, x in saved if x in wanted)
        arguments = graph.find_nodes(op="placeholder")
        self._frozen = {arguments[n].name: n for n in sorted(frozen)}
        stitcher = Stitcher(module, split, {arguments[n] for n in frozen}, given, wanted)
        self._partitions, self._forward = stitcher.partitions, stitcher.module.forward
        self._fallbacks, self._device = split.fallbacks, split.device
        self._compiled: dict[tuple[int, ...], _Models] = {}

    def __call__(self, arguments: list[Any]) -> Any:
        weights = [arguments[n] for n in self._frozen.values()]
        # Modules of one class share a graph, so frozen weights count by their identity.
        key = tuple(map(id, weights))
        versions = [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in weights]
        if (compiled := self._compiled.get(key)) is None or compiled.versions != versions:
            compiled = self._compiled[key] = _Models(self._compile(arguments), versions)
            for weight in weights:  # Another tensor may then take its id.
                weakref.finalize(weight, self._compiled.pop, key, None)
        return self._forward(compiled.models, *arguments)

    def _compile(self, arguments: Sequence[Any]) -> list[Model]:
        """At the first call, where PyTorch does not wrap an error, and the weights are real."""
        self._report_fallbacks()
        if self._device.type == "cuda":  # PyTorch's name for ROCm too.
            defaults = {"device": "rocm" if torch.version.hip else "cuda"}
        else:
            defaults = {}
        keywords = defaults | dict(self._settings.keywords)
        return [
            x.compile([arguments[self._frozen[w.name]] for w in x.weights], keywords)
            for x in self._partitions
        ]

    def _report_fallbacks(self) -> None:
        lines = [f"cannot compile {name}: {why}" for name, why in self._fallbacks.items()]
        if lines and not self._settings.fallback:
            raise UnsupportedError("\n".join(lines))
        with logging_at(self._settings.keywords.get("min_log_level")):
            for line in lines:
                logger.warning("%s; it runs in PyTorch", line)
        self._fallbacks = {}

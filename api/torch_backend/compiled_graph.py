"""A functional ATen graph, as the function that AOTAutograd calls."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...core.log import logger, logging_at
from ...errors import UnsupportedError
from ...frontend.torch.traced import torch
from ...runtime.model import Model
from ...runtime.system.topology import allowed_cpus, usable_cores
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


class _Runnable(NamedTuple):
    function: Callable[..., Any]
    models: list[Model]
    versions: list[tuple[int, int]]
    """Of the frozen weights."""


class CompiledGraph:
    """The arguments at ``frozen`` become constants.

    A forward graph's results from ``first_saved`` on are for the backward graph, which has none.
    """

    def __init__(
        self,
        module: Any,
        settings: Settings,
        frozen: Collection[int] = (),
        first_saved: int | None = None,
    ) -> None:
        self._boxed_call = True  # On the instance, from which Dynamo's wrapper copies it.
        self._module, self._settings, self._first_saved = module, settings, first_saved
        arguments = module.graph.find_nodes(op="placeholder")
        self._frozen = {arguments[n].name: n for n in sorted(frozen)}
        self._saved_names = [] if first_saved is None else save_bases(module.graph, first_saved)
        separate_dropout_masks(module.graph)
        self._stitch(Split(module.graph))
        self._compiled: dict[tuple[int, ...], _Runnable] = {}

    def _stitch(self, split: Split) -> None:
        graph, first, saved = self._module.graph, self._first_saved, self._settings.saved
        if first is None:
            stitcher = Stitcher(self._module, split, (), saved, {}, ())
        else:
            results, wanted = graph.output_node().args[0], saved_layouts(graph, split, first)
            pairs = zip(self._saved_names, results[first:], strict=True)
            saved.update((name, wanted[x]) for name, x in pairs if x in wanted)
            visible = [x for x in results[:first] if isinstance(x, torch.fx.Node)]
            stitcher = Stitcher(self._module, split, self._frozen, {}, wanted, visible)
        self._partitions, self._function = stitcher.partitions, stitcher.module.forward
        self._fallbacks, self._device = split.fallbacks, split.device

    def __call__(self, arguments: list[Any]) -> Any:
        weights = [arguments[n] for n in self._frozen.values()]
        # Modules of one class share a graph, so frozen weights count by their identity.
        key = tuple(map(id, weights))
        versions = [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in weights]
        if (compiled := self._compiled.get(key)) is None or compiled.versions != versions:
            models = self._compile(arguments)
            compiled = self._compiled[key] = _Runnable(self._function, models, versions)
            for weight in weights:  # Another tensor may then take its id.
                weakref.finalize(weight, self._compiled.pop, key, None)
        return compiled.function(compiled.models, *arguments)

    def _compile(self, arguments: Sequence[Any]) -> list[Model]:
        """At the first call, where PyTorch does not wrap an error, and the weights are real."""
        self._report_fallbacks()
        keywords = self._keywords()
        try:
            return [
                x.compile([arguments[self._frozen[w.name]] for w in x.weights], keywords)
                for x in self._partitions
            ]
        except UnsupportedError as error:
            if not self._settings.fallback:
                raise
            self._stitch(Split(self._module.graph, str(error)))
            self._report_fallbacks()
            return []

    def _keywords(self) -> dict[str, Any]:
        keywords = dict(self._settings.keywords)
        if self._device.type == "cuda":  # PyTorch's name for ROCm too.
            keywords.setdefault("device", "rocm" if torch.version.hip else "cuda")
        is_limited = torch.get_num_threads() < usable_cores(allowed_cpus())
        if is_limited and keywords.get("device", "cpu") == "cpu":
            keywords.setdefault("thread_num_per_node", torch.get_num_threads())
        return keywords

    def _report_fallbacks(self) -> None:
        lines = [f"cannot compile {name}: {why}" for name, why in self._fallbacks.items()]
        if lines and not self._settings.fallback:
            raise UnsupportedError("\n".join(lines))
        with logging_at(self._settings.keywords.get("min_log_level")):
            for line in lines:
                logger.warning("%s; it runs in PyTorch", line)
        self._fallbacks = {}

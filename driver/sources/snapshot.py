"""A model's source as it was read, which no later edit of a proto or a file can reach."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ...core.dtypes import dtype_name, dtype_named
from ...core.guards import Facts
from ...dialects.common.arrays import Array
from ...runtime.specialisations import NoSpecialisationError
from ...runtime.system.files import protect
from ..extensions import registry

if TYPE_CHECKING:
    from onnx import ModelProto
    from xdsl.dialects.builtin import ModuleOp

Locate: TypeAlias = Callable[[Array], Array]
"""Gives an equal array that can be read."""


@dataclass(frozen=True)
class Snapshot:
    """A model, with its large tensors apart. An array in a file notices a change."""

    graph: bytes
    arrays: Mapping[str, Array]
    rules: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Those that the user had registered."""
    history: tuple[Mapping[str, Any], ...] = ()
    """If it stands for IR: the steps that made that IR of it."""
    path: Path | None = None
    format: str = "onnx"
    """Of ``graph``: a ``ModelProto``, with ``aten`` an ``AtenGraph``, and with ``gguf`` JSON."""

    @staticmethod
    def of(source: Path | ModelProto) -> Snapshot:
        from ...frontend.onnx import detach

        graph, arrays, path = detach(source)
        for file in {array.place[0] for array in arrays.values() if array.place}:
            protect(file)
        return Snapshot(graph, arrays, dict(registry().onnx_rules), path=path)

    def imported(
        self,
        dims: Mapping[str, int],
        facts: Facts | None,
        training: bool | None,
        extra: Sequence[str],
    ) -> ModuleOp:
        from ...dialects.settings import record_version

        if self.format == "aten":
            from ...frontend.torch.graph import AtenGraph
            from ...frontend.torch.importer import import_aten

            graph = AtenGraph.decode(self.graph)
            module = import_aten(graph, self.arrays, dims, facts, training, extra)
        elif self.format == "gguf":
            from ...frontend.gguf.decoder import import_gguf

            module = import_gguf(self.graph, self.arrays, dims, extra)
        else:
            from ...frontend.onnx import Detached, import_onnx

            model = Detached(self.graph, dict(self.arrays), self.path)
            module = import_onnx(model, dims, None, self.rules, facts, training, extra)
        record_version(module)
        return module

    def located(self, locate: Locate) -> Snapshot:
        return replace(self, arrays={k: locate(x) for k, x in self.arrays.items()}, path=None)

    def with_weights(self, weights: Mapping[str, Array]) -> Snapshot:
        """The old values of these initializers then need not be kept."""
        if self.history:
            return self
        arrays = dict(self.arrays)
        for name, new in weights.items():
            if (old := arrays.get(name)) and (old.shape, old.dtype) == (new.shape, new.dtype):
                arrays[name] = new
        return replace(self, arrays=arrays)

    def followed_by(self, step: Mapping[str, Any]) -> Snapshot:
        return replace(self, history=(*self.history, step))

    def description(self) -> dict[str, Any]:
        """All but the graph and the arrays' data, for JSON."""
        rules = [name for name in self.rules if name.rpartition("::")[2].encode() in self.graph]
        arrays = describe_arrays(self.arrays)
        return {"format": self.format, "arrays": arrays, "rules": rules, "history": self.history}

    @staticmethod
    def described(description: Mapping[str, Any], graph: bytes, locate: Locate) -> Snapshot:
        known = registry().onnx_rules
        if missing := [name for name in description["rules"] if name not in known]:
            raise NoSpecialisationError(
                f"it needs the rule for '{missing[0]}': register that first"
            )
        rules = {name: known[name] for name in description["rules"]}
        arrays = described_arrays(description["arrays"], locate)
        history = tuple(description["history"])
        return Snapshot(graph, arrays, rules, history, format=description.get("format", "onnx"))


def describe_arrays(arrays: Mapping[str, Array]) -> dict[str, Any]:
    return {key: (dtype_name(x.dtype), x.shape, x.fingerprint) for key, x in arrays.items()}


def described_arrays(description: Mapping[str, Any], locate: Locate) -> dict[str, Array]:
    return {
        key: locate(Array(dtype_named(dtype), tuple(shape), fingerprint))
        for key, (dtype, shape, fingerprint) in description.items()
    }

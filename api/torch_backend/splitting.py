"""Decides which nodes of an FX graph are compiled, and splits those into as few parts as can be.

The graph runs in stages: PyTorch runs its nodes of a stage, and then Lamina runs that stage's
partition. A view belongs to neither. Whoever reads it makes it, so a view that leaves compiled code
is a real view of its base.
"""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from ...core.index import as_atom, free_names
from ...errors import UnsupportedError
from ...frontend.torch.graph import Node
from ...frontend.torch.lowering import Lowering, is_inline, operator_name, traced_value
from ...frontend.torch.operators import RULES
from ...frontend.torch.traced import index_of, torch
from .draws import ignores_first_operand, is_random
from .layouts import Layout


class Kind(Enum):
    COMPILED = auto()
    VIEW = auto()
    NUMBER = auto()
    """It follows from the symbols."""
    EAGER = auto()


@dataclass(frozen=True)
class Assignment:
    kind: Kind
    stage: int
    """The first whose partition can use it."""
    ready: int
    """The first stage in which PyTorch can use it."""
    lowered: tuple[Node, ...] = ()
    blank: Layout | None = None
    """For a draw: stands for its first operand."""


class Source(NamedTuple):
    """Where a symbol's value is found: the node itself, or the result of one of its methods."""

    node: Any
    method: str = ""
    arguments: tuple[int, ...] = ()


class Split:
    """With a ``refusal``, the reason why its partitions failed to compile, it makes none."""

    def __init__(self, graph: Any, refusal: str = "") -> None:
        self._refusal = refusal
        self.assignments: dict[Any, Assignment] = {}
        self.sources: dict[str, Source] = {}
        self.fallbacks: dict[str, str] = {}
        """For each operator that PyTorch must compute, the reason."""
        devices = [x.device for node in graph.nodes for x in _tensors(node)]
        self.device = next((x for x in devices if x.type == "cuda"), torch.device("cpu"))
        self._lowering, self._last_effect = Lowering(RULES), 0
        for node in graph.nodes:
            if node.op != "output":
                self.assignments[node] = self._assign(node)

    def _assign(self, node: Any) -> Assignment:
        traced = traced_value(node)
        if node.op != "call_function":
            return self._eager(node)
        if node.target is operator.getitem and self.kind(node.args[0]) is Kind.EAGER:
            return self._eager(node)
        if node.target is operator.getitem and traced is None:
            return Assignment(Kind.NUMBER, 0, 0)
        if is_inline(node) and getattr(node.target, "namespace", "aten") == "aten":
            symbols = free_names(index_of(traced)) if isinstance(traced, torch.SymInt) else set()
            if symbols <= self.sources.keys():
                return Assignment(Kind.NUMBER, stage := self._stage_of(symbols), stage)
        if not _tensors(node):
            return self._eager(node)
        try:
            return self._compiled(node)
        except UnsupportedError as error:
            assignment = self._eager(node)
            reads = operands(node, assignment.blank)
            is_draw = is_random(node) and not any(map(_tensors, reads))
            if not is_draw and not self._is_view(node):
                name = "the graph" if self._refusal else operator_name(node.target)
                self.fallbacks.setdefault(name, str(error))
            return assignment

    def kind(self, node: Any) -> Kind:
        return self.assignments[node].kind

    def _is_view(self, node: Any) -> bool:
        if node.target is operator.getitem:
            return self.kind(node.args[0]) is Kind.VIEW
        is_unsafe_view = node.target is torch.ops.aten._unsafe_view.default
        return is_unsafe_view or getattr(node.target, "is_view", False)

    def _compiled(self, node: Any) -> Assignment:
        if self._refusal:
            raise UnsupportedError(self._refusal)
        if node.target is not operator.getitem:
            read = [x for operand in node.all_input_nodes for x in _tensors(operand)]
            strangers = [x for x in read if x.device != self.device and not x.is_cpu]
            if _tensors(node)[0].device != self.device or any(x.dim() > 1 for x in strangers):
                raise UnsupportedError(f"its tensors are not all on {self.device}")
        is_unpool = node.target is torch.ops.aten.max_unpool2d.default
        if is_unpool and not traced_value(node.args[0]).is_contiguous():
            raise UnsupportedError("PyTorch traces other strides than it gives")
        lowered = tuple(self._lowering.lower(node))
        symbols = {name for x in lowered for name in x.symbols()}
        symbols.update(*(Layout.of(x).symbols for x in _tensors(node)))
        if not symbols <= self.sources.keys():
            raise UnsupportedError("one of its sizes depends on data")
        before, known = [self.assignments[x] for x in node.all_input_nodes], self._stage_of(symbols)
        stage = max([known, *(x.stage for x in before)])
        if self._is_view(node):
            return Assignment(Kind.VIEW, stage, max([known, *(x.ready for x in before)]), lowered)
        return Assignment(Kind.COMPILED, stage, stage + 1, lowered)

    def _eager(self, node: Any) -> Assignment:
        blank = self._blank(node)
        stages = [self.assignments[x].ready for x in operands(node, blank)]
        stage = max([*stages, self._stage_of(blank.symbols if blank else set())])
        if node.op == "call_function" and (is_random(node) or node.is_impure()):
            stage = self._last_effect = max(stage, self._last_effect)
        self._bind_symbols(node)
        return Assignment(Kind.EAGER, stage, stage, blank=blank)

    def _blank(self, node: Any) -> Layout | None:
        with suppress(UnsupportedError):
            if ignores_first_operand(node):
                layout = Layout.of(traced_value(node))
                return layout if layout.symbols <= self.sources.keys() else None
        return None

    def _stage_of(self, symbols: set[str]) -> int:
        return max((self.assignments[self.sources[x].node].ready for x in symbols), default=0)

    def _bind_symbols(self, node: Any) -> None:
        traced = traced_value(node)
        sizes = [(traced, Source(node))]
        if torch.is_tensor(traced) and traced.layout == torch.strided and not traced.is_nested:
            sizes = [(traced.storage_offset(), Source(node, "storage_offset"))]
            for method in ("size", "stride"):
                numbers = enumerate(getattr(traced, method)())
                sizes += [(n, Source(node, method, (axis,))) for axis, n in numbers]
        for size, source in sizes:
            with suppress(UnsupportedError):
                atom = as_atom(index_of(size)) if isinstance(size, torch.SymInt) else None
                if atom and atom.is_name:
                    self.sources.setdefault(atom.text, source)


def operands(node: Any, blank: Layout | None) -> list[Any]:
    """The nodes whose results PyTorch needs to run ``node``."""
    found: list[Any] = []
    torch.fx.map_arg((node.args[1:] if blank else node.args, node.kwargs), found.append)
    return found


def _tensors(node: Any) -> list[Any]:
    traced = traced_value(node)
    return [*filter(torch.is_tensor, traced if isinstance(traced, list | tuple) else [traced])]

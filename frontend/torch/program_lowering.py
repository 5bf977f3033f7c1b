"""Lowers whole exported programs: also their control flow, and sizes that depend on data."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any
from unittest.mock import patch

from ...core.index import Expr, Index, free_names
from ...errors import UnsupportedError
from ..converters import require
from .graph import Argument, AtenGraph, Node, Value, leaves
from .importer import BIND
from .lowering import Lowering, Scope, is_inline, operator_name, traced_value
from .program_rules import PROGRAM_RULES
from .program_rules.complex_numbers import as_real
from .traced import index_of, index_of_expression, is_symbolic, torch, value_of

_sympy = require("sympy", "torch")
_proxies = require("torch.fx.experimental.proxy_tensor", "torch")
_shapes = require("torch.fx.experimental.symbolic_shapes", "torch")
_aten, _higher = torch.ops.aten, torch.ops.higher_order

_ITEMS = (_aten.item.default, _aten._local_scalar_dense.default)
_PREDICATES: dict[Any, tuple[str, bool, int]] = {
    operator.eq: ("eq", False, 1),
    operator.ne: ("eq", True, 1),
    operator.lt: ("lt", False, 1),
    operator.le: ("le", False, 1),
    operator.gt: ("lt", False, -1),
    operator.ge: ("le", False, -1),
    operator.and_: ("and", False, 1),
    operator.or_: ("or", False, 1),
    torch.sym_not: ("abs", True, 1),
}
"""The function of ``nn``, whether its result is negated, and the order of its operands."""


class ProgramLowering(Lowering):
    def __init__(self, shape_env: Any) -> None:
        super().__init__(PROGRAM_RULES)
        self._shape_env, self._bound = shape_env, set[str]()

    def bind(self, label: str, actual: Argument, traced: Index) -> Iterator[Node]:
        """Gives its value to the symbol of ``traced`` that has none yet, if there is one."""
        if new := free_names(traced) - self._bound:
            if len(new) > 1:
                raise UnsupportedError(f"the size {traced} is not supported")
            self._bound |= new
            yield Node(label, BIND, (actual, traced), (), tuple(new))

    def graph(self, graph: Any, scope: Scope, labels: dict[Any, str] | None = None) -> list[Node]:
        """``labels`` are for the outermost graph. A body asserts nothing, since it may not run."""
        nodes, live = list[Node](), _live(graph)
        for node in graph.nodes:
            label = labels[node] if labels else f"{scope.prefix[1:]}{node.name}"
            try:
                if node.target is _aten._assert_scalar.default and labels:
                    nodes += self._asserted(label, traced_value(node.args[0]))
                elif node in live:
                    nodes += self._nodes(node, label, scope, ())
            except UnsupportedError as error:
                place = f"node '{label}': {operator_name(node.target)}"
                raise UnsupportedError(f"{place}: {error}") from None
        return nodes

    def tensor(self, label: str, name: str, x: Any, scope: Scope, nodes: list[Node]) -> Value:
        """An argument or a result. A number becomes a tensor of rank 0."""
        if isinstance(argument := scope.argument(x), Value):
            return argument
        kind = {bool: torch.bool, float: torch.float64}.get(type(argument), torch.int64)
        if not isinstance(argument, int | float | Expr):
            raise UnsupportedError(f"'{label}' must be a tensor or a number, got {argument!r}")
        value = value_of(name, torch.empty((), dtype=kind, device="meta"))
        nodes.append(Node(label, "scalar_tensor", (argument,), (value,)))
        return value

    def _nodes(
        self, node: Any, label: str, scope: Scope, callers: tuple[Any, ...]
    ) -> Iterator[Node]:
        traced, name = traced_value(node), scope.prefix + node.name
        if node.target in _ITEMS and is_inline(node):
            yield from self.bind_number(label, scope.argument(node.args[0]), traced)
        elif node.target in _PREDICATES and not is_inline(node):
            function, is_negated, order = _PREDICATES[node.target]
            arguments = (function, is_negated, *scope.argument(node.args)[::order])
            yield Node(label, "lamina::on_numbers", arguments, (value_of(name, traced),))
        elif node.target is _aten.as_strided.default and _is_plain(traced_value(node.args[0])):
            arguments = (*scope.argument(node.args), node.kwargs.get("storage_offset"))[:4]
            yield Node(label, "lamina::as_strided", arguments, (value_of(name, traced),))
        elif isinstance(node.target, torch._ops.HigherOrderOperator):
            yield from self._control(node, label, scope)
        else:
            yield from map(self._binding, map(as_real, super()._nodes(node, label, scope, callers)))

    def _refusal(self, node: Node) -> str | None:
        return self._rule_refusal(as_real(node))

    def _binding(self, node: Node) -> Node:
        """Notes the symbols that first appear in its results."""
        shapes = (x.shape for x in leaves(node.results) if isinstance(x, Value))
        new = free_names(*(extent for shape in shapes for extent in shape)) - self._bound
        self._bound |= new
        return node._replace(binds=tuple(sorted(new))) if new else node

    def bind_number(self, label: str, value: Argument, traced: Any) -> Iterator[Node]:
        """Unless it may be negative: its users then take it as a tensor."""
        if isinstance(traced, torch.SymInt):
            try:
                index = index_of(traced)
            except UnsupportedError:
                return
            yield from self.bind(label, value, index)

    def _control(self, node: Any, label: str, scope: Scope) -> list[Node]:
        name, nodes = scope.prefix + node.name, list[Node]()

        def tensors(part: str, given: Sequence[Any]) -> list[Value]:
            names = (f"{name}/{part}.{number}" for number in range(len(given)))
            return [self.tensor(label, *x, scope, nodes) for x in zip(names, given, strict=True)]

        def body(attribute: Any, free: Sequence[Any]) -> AtenGraph:
            module = getattr(node.graph.owning_module, attribute.target)
            return self._body(module.graph, f"{name}/{attribute.name}/", scope.argument(free))

        match (node.target.name(), *node.args):
            case "cond", predicate, then, otherwise, free:
                rule, bodies = "cond", (body(then, free), body(otherwise, free))
                arguments = (*tensors("predicate", [predicate]), *bodies)
            case "while_loop", goes_on, step, states, free:
                rule, bodies = "while_loop", (body(goes_on, free), body(step, free))
                arguments = (*bodies, *tensors("state", states))
            case "scan", step, states, rows, free:
                rule = "scan"
                arguments = (body(step, free), len(states), *tensors("state", [*states, *rows]))
            case "map_impl", step, rows, free:
                rule, arguments = "scan", (body(step, free), 0, *tensors("state", rows))
            case _:
                raise UnsupportedError("Lamina has no rule for it")
        traced = [x for x in traced_value(node) if x is not None]
        results = tuple(
            _value(f"{name}.{n}", x) for n, x in enumerate(traced_value(node)) if x is not None
        )
        nodes.append(self._binding(Node(label, f"lamina::{rule}", arguments, results)))
        for value, x in zip(results, traced, strict=True):
            nodes += self.bind_number(label, value, x)
        return nodes

    def _body(self, graph: Any, prefix: str, free: Sequence[Argument]) -> AtenGraph:
        """Its last placeholders stand for ``free`` values, which it reads from outside."""
        placeholders, outer = graph.find_nodes(op="placeholder"), set(self._bound)
        own = placeholders[: len(placeholders) - len(free)]
        inputs = [_value(prefix + x.name, traced_value(x)) for x in own]
        scope, label = (
            Scope(prefix, dict(zip(placeholders, [*inputs, *free], strict=True))),
            prefix[1:-1],
        )
        nodes = []
        for x, value in zip(own, inputs, strict=True):
            nodes += self.bind_number(label, value, traced_value(x))
        nodes += self.graph(graph, scope)
        outputs = [
            (str(number), self.tensor(label, f"{prefix}result.{number}", x, scope, nodes))
            for number, x in enumerate(torch.utils._pytree.tree_leaves(graph.output_node().args))
            if x is not None
        ]
        self._bound = outer
        return AtenGraph(tuple(inputs), (), tuple(nodes), tuple(outputs))

    def _asserted(self, label: str, traced: Any) -> Iterator[Node]:
        if is_symbolic(traced):
            message = f"node '{label}': the program asserts {traced.node.expr}, which does not hold"
            yield from self._assumed(label, [traced.node.expr], message)

    def _assumed(self, label: str, conditions: Iterable[Any], message: str) -> Iterator[Node]:
        """Those conditions that are about sizes, as guards."""
        for part in (x for whole in conditions for x in _sympy.And.make_args(whole)):
            with suppress(UnsupportedError):
                margins = [index_of_expression(x, self._shape_env) for x in _margins(part)]
                if free_names(*margins) <= self._bound:
                    yield from (Node(label, "lamina::assume", (x, message), ()) for x in margins)

    def _decomposed(
        self, node: Any, made: Node, scope: Scope, callers: tuple[Any, ...], refusal: str
    ) -> Iterator[Node]:
        """A decomposition may branch on a size. PyTorch would then quietly narrow its range."""
        with _noting_guards(self._shape_env) if self._shape_env else nullcontext([]) as taken:
            nodes = list(super()._decomposed(node, made, scope, callers, refusal))
        for fact in dict.fromkeys(taken):
            if isinstance(fact, _sympy.Eq) and fact.lhs.is_Symbol:
                raise UnsupportedError("PyTorch can decompose it only where a dimension is fixed")
            message = f"node '{made.label}': {made.operator}: PyTorch decomposed it for {fact}"
            yield from self._assumed(made.label, [fact], message)
        yield from nodes


@contextmanager
def _noting_guards(env: Any) -> Iterator[list[Any]]:
    """Collects what a trace assumes of a size, and keeps that out of the user's program.

    Relations between several sizes only compare strides, which change no value.
    """
    taken = []

    def evaluate(symbolic: Any, size_oblivious: bool = False, fallback_value: Any = None) -> Any:
        is_open = env._maybe_evaluate_static(expr := symbolic.expr) is None
        if is_open and fallback_value is not None:  # That way is right for every size.
            return fallback_value
        result = type(env).evaluate_sym_node(env, symbolic, size_oblivious, fallback_value)
        if not is_open or _proxies.get_proxy_mode() is None:  # It only works out a result's type.
            return result
        if symbolic.pytype is not bool:
            taken.append(_sympy.Eq(expr, result))
        elif len(expr.free_symbols) == 1:
            taken.append(expr if result else _sympy.Not(expr))
        return result

    with env.suppress_guards(), patch.object(env, "evaluate_sym_node", evaluate):
        yield taken


def _is_plain(x: Any) -> bool:
    """Whether its storage holds real numbers in row-major order, from the start."""
    strides = torch._prims_common.make_contiguous_strides_for(x.shape)
    pairs = [(x.storage_offset(), 0), *zip(x.stride(), strides, strict=True)]
    return not x.is_complex() and all(_shapes.statically_known_true(a == b) for a, b in pairs)


def _value(name: str, traced: Any) -> Value:
    is_plain = isinstance(traced, int | float)
    return value_of(name, torch.tensor(traced, device="meta") if is_plain else traced)


def _margins(relation: Any) -> list[Any]:
    """What is zero or more where it holds."""
    if not relation.is_Relational or relation.rel_op == "!=":
        return []
    difference = relation.rhs - relation.lhs
    margins = {"<=": [difference], "<": [difference - 1], ">=": [-difference]}
    return (margins | {">": [-difference - 1], "==": [difference, -difference]})[relation.rel_op]


def _live(graph: Any) -> set[Any]:
    """The operators that a result depends on, or that may give a symbol its value."""
    seen, needed = set(), {graph.output_node()}
    for node in graph.nodes:
        traced = torch.utils._pytree.tree_leaves(node.meta.get("val"))
        sizes = (n for x in traced for n in (x.shape if torch.is_tensor(x) else [x]))
        symbols = {s for n in sizes if is_symbolic(n) for s in n.node.expr.free_symbols}
        needed |= {node} if symbols - seen else set()
        seen |= symbols
    for node in reversed(graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    return {x for x in needed if x.op in ("call_function", "get_attr") and not _is_body(x)}


def _is_body(node: Any) -> bool:
    return isinstance(traced_value(node), torch.fx.GraphModule)

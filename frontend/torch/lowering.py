"""Turns the nodes of a functional FX graph into nodes that have rules.

An operator without a rule is decomposed by PyTorch here, and not while its graph is traced. So what
cannot be compiled after all stays the one operator that it was, and equal layers are traced once.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ...errors import UnsupportedError
from ..converters import reason, require
from .decompositions import decomposition_of
from .graph import Argument, Node, Value
from .importer import why_refused
from .rules import RuleTable
from .traced import element_type, index_of, is_symbolic, torch, value_of

_make_fx = require("torch.fx.experimental.proxy_tensor", "torch").make_fx
_trees = require("torch.utils._pytree", "torch")

_COMPLEX = "complex numbers are not supported"
_ON_NUMBERS: dict[Any, tuple[Any, ...]] = {
    operator.add: ("add.Tensor", 1),
    operator.sub: ("sub.Tensor", 1),
    operator.mul: ("mul.Tensor",),
    operator.truediv: ("div.Tensor",),
    operator.floordiv: ("div.Tensor_mode", "floor"),
    operator.mod: ("remainder.Tensor",),
    operator.pow: ("pow.Tensor_Tensor",),
    operator.neg: ("neg",),
    math.floor: ("floor",),
    math.ceil: ("ceil",),
    math.trunc: ("trunc",),
    torch._sym_sqrt: ("sqrt",),
    torch.sym_float: ("alias",),
    torch.sym_max: ("maximum",),
    torch.sym_min: ("minimum",),
}
"""For Python's arithmetic on symbolic numbers: the operator, and its further arguments."""


def operator_name(target: Any) -> str:
    if not isinstance(target, torch._ops.OpOverload):
        return getattr(target, "__name__", str(target))
    return target.name().removeprefix("aten::")


def traced_value(node: Any) -> Any:
    """The fake tensor or symbolic number that stands for an FX node's result."""
    if node.op == "get_attr" and "val" not in node.meta:
        return operator.attrgetter(node.target)(node.graph.owning_module)
    return node.meta.get("val")


def is_inline(node: Any) -> bool:
    """Whether it is a number that its users hold as an argument, and so needs no node."""
    traced = traced_value(node)
    return isinstance(traced, int | float) or (
        is_symbolic(traced) and number_of(traced) is not None
    )


def number_of(traced: Any) -> Argument:
    if not traced.node.expr.free_symbols:
        return traced.node.pytype(traced.node.expr)
    with suppress(UnsupportedError):
        return index_of(traced) if isinstance(traced, torch.SymInt) else None
    return None


class Lowering:
    """The result of the FX node ``x`` is the value ``x``. Several are ``x.0``, ``x.1``, ..."""

    def __init__(self, rules: RuleTable) -> None:
        self._rules = rules
        self._refusals: dict[str, str | None] = {}
        self._decompositions: dict[str, Any] = {}

    def lower(self, node: Any) -> list[Node]:
        """Or raises ``UnsupportedError``, with the reason."""
        nodes = list(self._nodes(node, node.name, Scope("", {}), ()))
        if any(x.is_complex for x in nodes):
            raise UnsupportedError(_COMPLEX)
        return nodes

    def _nodes(
        self, node: Any, label: str, scope: Scope, callers: tuple[Any, ...]
    ) -> Iterator[Node]:
        target, traced, name = node.target, traced_value(node), scope.prefix + node.name
        if is_inline(node):
            return
        if target is operator.getitem:
            if traced is not None:
                whole, number = node.args
                part = f"{scope.prefix}{whole.name}.{number % len(traced_value(whole))}"
                yield Node(label, "alias", (value_of(part, traced),), (value_of(name, traced),))
        elif node.op == "get_attr":
            yield _constant(label, name, node)
        elif target in _ON_NUMBERS and is_symbolic(traced):
            rule, *further = _ON_NUMBERS[target]
            arguments = (*scope.argument(node.args), *further)
            yield from self._on_numbers(Node(label, rule, arguments, (value_of(name, traced),)))
        elif isinstance(target, torch._ops.OpOverload):
            arguments = scope.argument(by_schema(node))
            made = Node(label, operator_name(target), arguments, _results(name, traced))
            if (refusal := self._refusal(made)) is None:
                yield made
            else:
                yield from self._decomposed(node, made, scope, callers, refusal)
        else:
            raise UnsupportedError("Lamina has no rule for it")

    def _on_numbers(self, node: Node) -> Iterator[Node]:
        """A rule takes a tensor first, and float64 keeps every digit that Python would."""
        (first, *rest), (result,) = node.arguments, node.results
        assert result is not None
        if not isinstance(first, Value):
            held = Value(f"{result.name}/first", (), result.dtype)
            yield Node(node.label, "scalar_tensor", (first,), (held,))
            first = held
        wide = Value(f"{result.name}/result", (), max(first.dtype, result.dtype))
        made = Node(node.label, node.operator, (first, *rest), (wide,))
        if refusal := self._refusal(made):
            raise UnsupportedError(refusal)
        yield from (made, Node(node.label, "alias", (wide,), (result,)))

    def _refusal(self, node: Node) -> str | None:
        if node.is_complex:
            raise UnsupportedError(_COMPLEX)
        return self._rule_refusal(node)

    def _rule_refusal(self, node: Node) -> str | None:
        if node.operator not in self._rules.rules:
            return "Lamina has no rule for it"
        if (key := _signature(node)) not in self._refusals:
            self._refusals[key] = why_refused(node, self._rules)
        return self._refusals[key]

    def _decomposed(
        self, node: Any, made: Node, scope: Scope, callers: tuple[Any, ...], refusal: str
    ) -> Iterator[Node]:
        function = decomposition_of(node.target)
        if function is None or (key := _signature(made)) in callers or _writes(node):
            raise UnsupportedError(refusal)
        inputs = [x for x in _trees.tree_leaves(by_schema(node)) if _is_variable(x)]
        if key not in self._decompositions:
            self._decompositions[key] = _trace(function, node)
        if isinstance(self._decompositions[key], str) and node.target._can_decompose():
            # Some of Python's have the arguments of torch's function, and not of its operator.
            self._decompositions[key] = _trace(node.target.decompose, node)
        if isinstance(module := self._decompositions[key], str):
            raise UnsupportedError(f"{refusal}, and PyTorch cannot decompose it: {module}")
        *body, end = module.graph.nodes
        given = dict(zip(body, map(scope.argument, inputs), strict=False))
        inside = Scope(f"{scope.prefix}{node.name}/", given)
        for inner in body[len(inputs) :]:
            try:
                yield from self._nodes(inner, made.label, inside, (*callers, key))
            except UnsupportedError as error:
                raise UnsupportedError(f"it needs {operator_name(inner.target)}: {error}") from None
        parts = inside.argument(end.args[0])
        if len(parts) != len(made.results):
            raise UnsupportedError(refusal)
        for part, result in zip(parts, made.results, strict=True):
            if result is not None:
                alias = Node(made.label, "alias", (part,), (result,))
                if not isinstance(part, Value) or self._refusal(alias):
                    raise UnsupportedError(f"{refusal}, and its decomposition gives another type")
                yield alias


class Scope:
    """The names of one FX graph's values."""

    def __init__(self, prefix: str, given: dict[Any, Argument]) -> None:
        self.prefix, self._given = prefix, given

    def argument(self, x: Any) -> Any:
        if isinstance(x, torch.fx.Node):
            return self._given[x] if x in self._given else self._result(x)
        if isinstance(x, list | tuple):
            return tuple(map(self.argument, x))
        if isinstance(x, torch.dtype):
            return element_type(x)
        if isinstance(x, torch.device | torch.layout | torch.memory_format):
            return None  # None of them changes a value.
        if x is None or isinstance(x, int | float | complex | str):
            return x
        raise UnsupportedError(f"an argument of type {type(x).__name__} is not supported")

    def _result(self, node: Any) -> Argument:
        traced = traced_value(node)
        if is_symbolic(traced) and (number := number_of(traced)) is not None:
            return number
        if is_symbolic(traced) or torch.is_tensor(traced):
            return value_of(self.prefix + node.name, traced)
        return self.argument(traced)


def by_schema(node: Any) -> list[Any]:
    """An argument for each parameter of its operator, defaults included."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(x.name, x.default_value) for x in rest)]


def _results(name: str, traced: Any) -> tuple[Value | None, ...]:
    if not isinstance(traced, list | tuple):
        if not torch.is_tensor(traced) and not is_symbolic(traced):
            raise UnsupportedError("it gives no tensor")
        return (value_of(name, traced),)
    return tuple(
        value_of(f"{name}.{n}", x) if torch.is_tensor(x) else None for n, x in enumerate(traced)
    )


def _constant(label: str, name: str, node: Any) -> Node:
    tensor = operator.attrgetter(node.target)(node.graph.owning_module)
    with torch.utils._python_dispatch._disable_current_modes():
        if type(tensor) is not torch.Tensor:
            raise UnsupportedError("its data is unknown")
        parts = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
        numbers = tuple(parts.reshape(-1).tolist())
    return Node(label, "lamina::constant", (numbers,), (value_of(name, tensor),))


def _signature(node: Node) -> str:
    """Equal for nodes that differ only in names. As text, since 1, 1.0 and True are all equal."""

    def unnamed(x: Argument) -> Any:
        if isinstance(x, tuple):
            return [*map(unnamed, x)]
        return (x.shape, x.dtype.char, x.is_complex) if isinstance(x, Value) else x

    return repr(unnamed((node.operator, node.arguments, node.results)))


def _is_variable(x: Any) -> bool:
    if not isinstance(x, torch.fx.Node):
        return False
    traced = traced_value(x)
    return torch.is_tensor(traced) or (is_symbolic(traced) and bool(traced.node.expr.free_symbols))


def _trace(function: Callable[..., Any], node: Any) -> Any:
    """The decomposition's graph, which takes the node's variables. Or else why there is none."""
    leaves, tree = _trees.tree_flatten(by_schema(node))
    parameters = node.target._schema.arguments

    def flat(*variables: Any) -> Sequence[Any]:
        given = iter(variables)
        values = [next(given) if _is_variable(x) else _fixed(x) for x in leaves]
        # FX's own lists cannot be written to.
        whole = [[*x] if isinstance(x, list) else x for x in _trees.tree_unflatten(values, tree)]
        pairs = list(zip(parameters, whole, strict=True))
        results = function(
            *(x for p, x in pairs if not p.kwarg_only),
            **{p.name: x for p, x in pairs if p.kwarg_only and p.name in node.kwargs},
        )
        if results is NotImplemented:
            raise UnsupportedError("not for these arguments")
        return list(results) if isinstance(results, list | tuple) else [results]

    fakes = [traced_value(x) for x in leaves if _is_variable(x)]
    mode = torch._guards.detect_fake_mode([traced_value(node), *fakes])

    def traced(function: Callable[..., Any]) -> Any:
        # Each has its own identity, or the trace would take two equal operands for one.
        distinct = [x.detach() if torch.is_tensor(x) else x for x in fakes]
        with torch._C._DisableAutocast():
            return _make_fx(function)(*distinct)

    try:
        with mode, torch._dispatch.python.enable_python_dispatcher(), torch.no_grad():
            module = traced(flat)
            if any(map(_writes, module.graph.nodes)):  # Only then, since it fails on prims' views.
                module = traced(torch.func.functionalize(module))
    except Exception as error:  # A decomposition raises any type for what it does not cover.
        return reason(error)
    module.graph.eliminate_dead_code()
    return module


def _writes(node: Any) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _fixed(x: Any) -> Any:
    if not isinstance(x, torch.fx.Node):
        return x
    return number_of(traced) if is_symbolic(traced := traced_value(x)) else traced

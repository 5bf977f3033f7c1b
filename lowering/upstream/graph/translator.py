"""Rebuilds upstream's operations as a graph of ``nn`` and ``te.compute``."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from xdsl.dialects import arith, builtin
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import BOOL
from ....core.index import Index, is_nonnegative, maximum, minimum
from ....dialects import nn
from ....dialects.common.diagnostics import place_of
from ....dialects.common.syntax import require
from ....dialects.common.types import decode_type, is_tensor, shape_of, tensor_type
from ....dialects.nn import tracing
from ....dialects.te import terms
from ....dialects.te.terms import TensorRef, Term
from ....dialects.upstream.linalg import structured
from ....errors import InvalidModelError, UnsupportedError
from ..legality import is_graph_operation
from ..operations import integers, setting
from ..preparation import is_table
from . import scalars, tensors
from .control import CONTROL_FLOW, Control
from .structured import ComputeExpression, Structured, affine_value
from .values import Value, Values, array_of, element_type

_GIVING_BOOL = ("andi", "isinf", "isnan", "maxui", "minui", "ori", "select", "xori")


class _PlacedError(Exception):
    """Carries an error that names its operation past the operations around that."""


@dataclass(frozen=True)
class Translator:
    values: Values
    known: ChainMap[SSAValue, Value]
    loops: Sequence[Index] | None = None
    """The variables of the structured operation whose body this is."""
    is_conditional: bool = False
    """Whether it is inside a loop or a conditional, and so may not run."""
    holding: Sequence[Index] = ()
    """What the conditions around it make zero or more."""

    def outermost(self, op: Operation) -> None:
        """Raises ``UnsupportedError`` for what a graph cannot express."""
        try:
            self._add(op)
        except _PlacedError as error:
            raise error.args[0] from None

    def block(self, block: Block, arguments: Sequence[Value]) -> list[Any]:
        require(len(block.args) == len(arguments), f"its region takes {len(arguments)} arguments")
        bound = dict[SSAValue, Value](zip(block.args, arguments, strict=True))
        inside = replace(self, known=self.known.new_child(bound))
        *ops, end = block.ops
        for op in ops:
            inside._add(op)
        return [inside.known[x] for x in end.operands]

    def _add(self, op: Operation) -> None:
        if self.loops is None:
            self.values.graph.location = op.location
        try:
            results = self.op(op, [self.known[x] for x in op.operands])
            self.known.update(zip(op.results, map(_checked, results, op.results), strict=True))
        except (UnsupportedError, VerifyException) as error:
            if self.loops is not None and isinstance(op.location, builtin.UnknownLoc):
                raise  # The body of a named operation is not in the text.
            kind = InvalidModelError if isinstance(error, VerifyException) else UnsupportedError
            raise _PlacedError(kind(f"{place_of(op)}: {error}")) from None

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Value]:
        for result in op.results:
            element_type(result.type)
        match op.name:
            case "arith.constant":
                return [self._constant(op)]
            case "linalg.index":
                (loop,), loops = integers(op, "dim"), self.loops or ()
                require(loop in range(len(loops)), "there is no such loop")
                return [terms.position(loops[loop])]
            case "affine.apply" | "affine.max" | "affine.min":
                at, indices = setting(op, "map").data, tensors.indices(operands)
                dims, symbols = indices[: at.num_dims], indices[at.num_dims :]
                parts = [affine_value(x, dims, symbols) for x in at.results]
                return [terms.position(reduce(maximum if "max" in op.name else minimum, parts))]
            case "scf.if" if op.results and self.loops is not None:
                return self._branch(op, operands[0])
            case "cf.assert":
                self._assert(op, operands[0])
                return []
            case "tensor.extract":
                return [self._extract(operands[0], operands[1:])]
            case "tensor.rank":
                return [terms.position(len(operands[0].shape))]
            case "tensor.dim":
                (axis,), shape = tensors.indices(operands[1:]), operands[0].shape
                require(axis in range(len(shape)), f"the tensor has no axis {axis}")
                return [terms.position(shape[axis])]
            case _ if op.dialect_name() in ("arith", "math"):
                return self._elementwise(op, operands)
            case _ if self.loops is not None:
                raise UnsupportedError("a graph cannot have it inside an expression")
            case _:
                return self._on_tensors(op, operands)

    def _on_tensors(self, op: Operation, operands: Sequence[Any]) -> Sequence[Value]:
        values = self.values
        if op.name == "linalg.softmax":
            x, (axis,) = values.tensor(operands[0]), integers(op, "dimension")
            require(axis in range(x.rank), f"the tensor has no axis {axis}")
            return [values.of(x.emit(nn.SoftmaxOp, x.shape, axis=axis))]
        if op.results and (parts := structured(op)):
            return Structured(values, operands, parts.maps, self._body(parts.body)).results(op)
        if rule := tensors.RULES.get(op.name):
            bodies = [replace(self, loops=()).block for _ in op.regions]
            return [values.of(rule(values, op, *bodies, *operands))]
        if op.name in CONTROL_FLOW:
            return Control(values, replace(self, is_conditional=True).block).results(op, operands)
        if is_graph_operation(op):
            return self._unchanged(op, operands)
        raise UnsupportedError("a graph has no such operation")

    def _constant(self, op: Operation) -> Value:
        data, graph = array_of(setting(op, "value")), self.values.graph
        if not is_tensor(op.results[0]):
            return terms.constant(data, data.dtype)
        x = (
            graph.constant(data)
            if is_table(op)
            else graph.full(data.shape, data.flat[0], data.dtype)
        )
        return self.values.of(x)

    def _unchanged(self, op: Operation, operands: Sequence[TensorRef]) -> list[Value]:
        """An operation of ``nn``. Its operands get the names that its types give their extents."""
        values, graph = self.values, self.values.graph
        given = {
            old: values.tensor(x).assume_shape(shape_of(old)).value
            for old, x in zip(op.operands, operands, strict=True)
        }
        is_control = isinstance(op, nn.ControlOp)
        new = op.clone_without_regions(given) if is_control else op.clone(given)
        graph.insert(new)
        for old, region in zip(op.regions, new.regions, strict=True) if is_control else ():

            def body(*xs: nn.Tensor, block: Block = old.block) -> list[nn.Tensor]:
                inside = replace(self, is_conditional=True)
                return list(map(values.tensor, inside.block(block, list(map(values.of, xs)))))

            region.add_block(tracing.trace(graph, body, old.block.arg_types))
        for inner in new.walk():  # Binding a dimension has left its ``?`` in the type.
            for x in (*inner.results, *(x for r in inner.regions for x in r.block.args)):
                if is_tensor(x) and (type := tensor_type(*decode_type(x.type))) != x.type:
                    Rewriter.replace_value_with_new_type(x, type)
        return [values.of(graph(x)) for x in new.results]

    def _branch(self, op: Operation, condition: Term) -> list[Term]:
        conditions = scalars.conditions_of(condition)
        opposite = [-conditions[0] - 1] if conditions and len(conditions) == 1 else []
        then, otherwise = (
            replace(self, holding=(*self.holding, *facts)).block(region.block, ())
            for region, facts in zip(op.regions, (conditions or (), opposite), strict=True)
        )
        if conditions is None:
            if self.values.has_fallback and any(x.parts for x in terms.loads(*then, *otherwise)):
                raise UnsupportedError("a graph would check an index on the side that is not taken")
            return list(map(condition.select, then, otherwise))
        pairs = zip(then, otherwise, strict=True)
        return [terms.branch(conditions, lambda a=a: a, lambda b=b: b) for a, b in pairs]

    def _assert(self, op: Operation, condition: Term) -> None:
        """One on an index is checked wherever that is used next.

        One on sizes becomes a guard, unless a loop kernel can check it and give its message.
        """
        graph, test = self.values.graph, op.operands[0].owner
        is_outermost = self.loops is None and not self.is_conditional
        guards = scalars.conditions_of(condition) if is_outermost else None
        if guards is not None and not (self.values.has_fallback and terms.undecided(guards) != ()):
            for guard in guards:
                graph.assume(guard)
            return
        may_delay = self.loops is not None or not self.values.has_fallback
        if may_delay and isinstance(test, arith.CmpiOp) and _predicate(test) == "ult":
            index, limit = (self.known[x] for x in test.operands)
            later = (use.operation for use in test.lhs.uses if use.operation.parent is op.parent)
            is_used = any(map(op.is_before_in_block, later))
            assert isinstance(index, Term) and isinstance(limit, Term)
            if is_used and (extent := scalars.index_of(limit)) is not None:
                graph.assume(extent)
                index = _not_from_the_end(index, limit)
                self.known[test.lhs] = terms.load(self.values.of(graph.iota(extent)), [index])
                return
        raise UnsupportedError("a graph can assert only on sizes, or on an index that is then used")

    def _extract(self, x: TensorRef, at: Sequence[Term]) -> Term:
        return self.values.element(x, list(map(self._subscript, at, x.shape)))

    def _subscript(self, term: Term, extent: Index) -> Index | Term:
        """Without a loop kernel to check it, an index from loops alone is clamped."""
        index, values = scalars.index_of(term), self.values
        if index is None:
            if self.loops is None and values.has_fallback:
                raise UnsupportedError("its index depends on data")
            return _not_from_the_end(term, terms.position(extent))
        if (margins := terms.undecided([index, extent - 1 - index])) == ():
            return index
        if margins and self.loops is None and not self.is_conditional:
            for margin in margins:
                values.graph.assume(margin)
            return index
        facts = (*self.holding, *values.graph.guards)
        is_inside = margins and all(any(is_nonnegative(x - y) for y in facts) for x in margins)
        if values.has_fallback and not is_inside:
            raise UnsupportedError("its index must be checked as it runs")
        return maximum(minimum(index, extent - 1), 0)

    def _elementwise(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        """On scalars, or on whole tensors."""
        function = _scalar_function(op)
        shapes = {x.shape for x in operands if isinstance(x, TensorRef)}
        if op.name == "arith.select" and isinstance(operands[0], Term) and len(shapes) > 1:
            raise UnsupportedError("it chooses between tensors of different shapes")
        if (whole := next((x for x in operands if isinstance(x, TensorRef)), None)) is None:
            return [function(*operands)]
        operands = [*operands, whole]  # In place of an output, whose elements are not read.
        same, rank = AffineMap.identity(len(whole.shape)), len(whole.shape)
        maps = [same if isinstance(x, TensorRef) else AffineMap(rank, 0, ()) for x in operands]
        return Structured(self.values, operands, maps, lambda _, xs: [function(*xs[:-1])]).results(
            op
        )

    def _body(self, block: Block) -> ComputeExpression:
        return lambda loops, xs: replace(self, loops=loops).block(block, xs[: len(block.args)])


def _not_from_the_end(index: Term, extent: Term) -> Term:
    """A load would count a negative index from the end, so that one is moved out of range."""
    return index.apply("lt", 0).select(index - extent, index)


def _checked(value: Value, result: SSAValue) -> Value:
    type = result.type
    sizes = type.get_shape() if isinstance(type, builtin.TensorType) else None
    shape = value.shape if isinstance(value, TensorRef) else None
    fits = value.dtype == element_type(type) and (sizes is None) == (shape is None)
    pairs = zip(sizes or (), shape or (), strict=False)
    fits &= len(sizes or ()) == len(shape or ())
    fits &= all(a == b for a, b in pairs if a != builtin.DYNAMIC_INDEX and isinstance(b, int))
    require(fits, f"its result cannot be {type}")
    return value


def _predicate(op: Operation) -> str:
    is_float = op.name == "arith.cmpf"
    names = arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS
    return names[integers(op, "predicate")[0]]


def _scalar_function(op: Operation) -> Callable[..., Term]:
    name = op.name.partition(".")[2]
    if name == "cmpi":
        return lambda a, b: scalars.compare_integers(_predicate(op), a, b)
    if name == "cmpf":
        return lambda a, b: scalars.compare_floats(_predicate(op), a, b)
    if name in scalars.SIGNED_CASTS + scalars.UNSIGNED_CASTS:
        return lambda x: scalars.convert(name, x, element_type(op.results[0].type))
    if element_type(op.results[0].type) == BOOL and name not in _GIVING_BOOL:
        raise UnsupportedError("a graph has no arithmetic on i1")
    return scalars.function_named(name)

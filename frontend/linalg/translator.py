"""Rebuilds a function of upstream operations as a graph of ``nn`` and ``te.compute``."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects import affine, arith, builtin, cf, func, scf, tensor
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...core.index import Index, is_nonnegative, maximum, minimum
from ...dialects import nn
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import find_symbol, require
from ...dialects.te import terms
from ...dialects.te.terms import TensorRef, Term
from ...errors import InvalidModelError, UnsupportedError
from . import scalars, tensors
from .meanings import identities, integers, meaning_of
from .structured import ComputeExpression, Structured, affine_value
from .values import Value, Values, array_of, element_type

_MAX_CALL_DEPTH = 64


class _PlacedError(Exception):
    """Carries an error that names its operation past the operations around that."""


@dataclass(frozen=True)
class Translator:
    values: Values
    known: ChainMap[SSAValue, Value]
    loops: Sequence[Index] | None = None
    """The variables of the structured operation whose body this is."""
    depth: int = 0

    def function(self, body: Block, arguments: Sequence[Value]) -> list[Value]:
        try:
            return self.block(body, arguments)
        except _PlacedError as error:
            raise error.args[0] from None

    def block(self, block: Block, arguments: Sequence[Value]) -> list[Any]:
        require(len(block.args) == len(arguments), f"its region takes {len(arguments)} arguments")
        bound = dict[SSAValue, Value](zip(block.args, arguments, strict=True))
        inside = replace(self, known=self.known.new_child(bound))
        *ops, end = block.ops
        for op in ops:
            if self.loops is None:
                self.values.graph.location = op.location
            try:
                results = inside.op(op, [inside.known[x] for x in op.operands])
                inside.known.update(
                    zip(op.results, map(_checked, results, op.results), strict=True)
                )
            except UnsupportedError as error:
                raise _PlacedError(UnsupportedError(f"{place_of(op)}: {error}")) from None
            except VerifyException as error:
                raise _PlacedError(InvalidModelError(f"{place_of(op)}: {error}")) from None
        return [inside.known[x] for x in end.operands]

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Value]:
        match op:
            case arith.ConstantOp():
                data = array_of(op.value)
                if isinstance(op.result.type, builtin.TensorType):
                    return [self.values.of(self.values.graph.constant(data))]
                return [terms.constant(data, data.dtype)]
            case func.CallOp():
                callee = find_symbol(op, op.callee)
                if not isinstance(callee, func.FuncOp) or len(callee.body.blocks) != 1:
                    raise UnsupportedError(f"{op.callee} must be a function of one block")
                require(self.depth < _MAX_CALL_DEPTH, f"{op.callee} calls itself")
                return replace(self, depth=self.depth + 1).block(callee.body.block, operands)
            case Operation(name="linalg.index"):
                (loop,), loops = integers(op, "dim"), self.loops or ()
                require(loop in range(len(loops)), "there is no such loop")
                return [terms.position(loops[loop])]
            case affine.ApplyOp():
                at, indices = op.map.data, tensors.indices(operands)
                dims, symbols = indices[: at.num_dims], indices[at.num_dims :]
                return [terms.position(affine_value(at.results[0], dims, symbols))]
            case scf.IfOp() if op.results and self.loops is not None:
                return self._branch(op, operands[0])
            case cf.AssertOp():
                self._assert(op, operands[0])
                return []
            case tensor.ExtractOp():
                return [self._extract(operands[0], operands[1:])]
            case tensor.DimOp():
                (axis,), shape = tensors.indices(operands[1:]), operands[0].shape
                require(axis in range(len(shape)), f"the tensor has no axis {axis}")
                return [terms.position(shape[axis])]
        if op.dialect_name() in ("arith", "math"):
            return self._elementwise(op, operands)
        if self.loops is not None:
            raise UnsupportedError("it is not supported inside a structured operation")
        if op.name == "linalg.softmax":
            x, (axis,) = self.values.tensor(operands[0]), integers(op, "dimension")
            require(axis in range(x.rank), f"the tensor has no axis {axis}")
            return [self.values.of(x.emit(nn.SoftmaxOp, x.shape, axis=axis))]
        if op.dialect_name() == "linalg" and op.results:
            maps, expression = meaning_of(op, operands, self._body)
            return Structured(self.values, operands, maps, expression).results(op)
        if isinstance(op, tensor.PadOp):
            inside = replace(self, loops=())
            return [tensors.pad(self.values, op, operands, inside.block)]
        if rule := tensors.RULES.get(type(op)):
            return [self.values.of(rule(self.values, op, *operands))]
        raise UnsupportedError("the operation is not supported")

    def _branch(self, op: scf.IfOp, condition: Term) -> list[Term]:
        then, otherwise = (self.block(region.block, ()) for region in op.regions)
        if (conditions := scalars.conditions_of(condition)) is None:
            return list(map(condition.select, then, otherwise))
        pairs = zip(then, otherwise, strict=True)
        return [terms.branch(conditions, lambda a=a: a, lambda b=b: b) for a, b in pairs]

    def _assert(self, op: cf.AssertOp, condition: Term) -> None:
        """One on sizes becomes a guard. One on an index is checked wherever that is used next."""
        graph, test = self.values.graph, op.arg.owner
        if self.loops is None and (guards := scalars.conditions_of(condition)) is not None:
            for guard in guards:
                graph.assume(guard)
            return
        if isinstance(test, arith.CmpiOp) and _predicate(test) == "ult":
            index, limit = (self.known[x] for x in test.operands)
            later = (use.operation for use in test.lhs.uses if use.operation.parent is op.parent)
            is_used = any(map(op.is_before_in_block, later))
            assert isinstance(index, Term) and isinstance(limit, Term)
            if is_used and (extent := scalars.index_of(limit)) is not None:
                graph.assume(extent)
                # A load would count a negative index from the end.
                index = index.apply("lt", 0).select(index - limit, index)
                self.known[test.lhs] = terms.load(self.values.of(graph.iota(extent)), [index])
                return
        raise UnsupportedError("it must compare sizes, or bound an index that is then used")

    def _extract(self, x: TensorRef, at: Sequence[Term]) -> Term:
        """Upstream leaves an index outside undefined. One from loops alone is clamped."""

        def subscript(term: Term, extent: Index) -> Index | Term:
            index = scalars.index_of(term)
            if index is None:
                return term
            is_inside = is_nonnegative(index) and is_nonnegative(extent - 1 - index)
            return index if is_inside else maximum(minimum(index, extent - 1), 0)

        return self.values.element(x, list(map(subscript, at, x.shape)))

    def _elementwise(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        """On scalars, or on whole tensors."""
        function = _scalar_function(op)
        if (whole := next((x for x in operands if isinstance(x, TensorRef)), None)) is None:
            return [function(*operands)]
        operands = [*operands, whole]  # In place of an output, whose elements are not read.
        maps = identities(operands, len(whole.shape))
        structured = Structured(self.values, operands, maps, lambda _, xs: [function(*xs[:-1])])
        return structured.results(op)

    def _body(self, block: Block) -> ComputeExpression:
        return lambda loops, xs: replace(self, loops=loops).block(block, xs[: len(block.args)])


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


def _predicate(op: arith.CmpiOp) -> str:
    return arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]


def _scalar_function(op: Operation) -> Callable[..., Term]:
    name = op.name.partition(".")[2]
    if isinstance(op, arith.CmpiOp):
        return lambda a, b: scalars.compare_integers(_predicate(op), a, b)
    if isinstance(op, arith.CmpfOp):
        predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
        return lambda a, b: scalars.compare_floats(predicate, a, b)
    if name in scalars.SIGNED_CASTS + scalars.UNSIGNED_CASTS:
        return lambda x: scalars.convert(name, x, element_type(op.results[0].type))
    return scalars.function_named(name)

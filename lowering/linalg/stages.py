"""A stage as ``linalg.generic``: one for each of its reductions, and one for what follows them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, cast

from xdsl.dialects import builtin, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from ...core.dtypes import BOOL, DType
from ...core.index import Index, as_atom, free_names, minimum, symbol, terms_of, var
from ...core.shapes import Shape
from ...dialects.common.scalar import identity
from ...dialects.te import terms
from ...dialects.te.stage_graph import at_position
from ...dialects.te.terms import TensorRef, Term
from ...errors import UnsupportedError
from ..outer_terms import outer_terms
from .scalars import Scalars, scalar_type

Loops = Mapping[str, Index]
"""Each variable's extent."""


def upstream_type(shape: Sequence[Index], dtype: DType) -> builtin.TensorType[Any]:
    sizes = [extent if isinstance(extent, int) else builtin.DYNAMIC_INDEX for extent in shape]
    return builtin.TensorType(scalar_type(dtype), sizes)


@dataclass(frozen=True)
class StageWriter:
    outer: Scalars
    """Of the function's own block."""
    tensors: dict[TensorRef, SSAValue] = field(default_factory=dict)

    def stage(self, shape: Shape, expression: Term) -> SSAValue:
        loops = at_position(shape)
        expression = self._without_reductions(expression, loops, (), {})
        if isinstance(expression, terms.Load) and expression.tensor.shape == shape:
            at = tuple(var(name, extent or 1) for name, extent in loops.items())
            if expression.indices == at:
                return self.tensors[expression.tensor]
        return self._generic(loops, {}, [expression], [self.empty(shape, expression.dtype)])[0]

    def empty(self, shape: Sequence[Index], dtype: DType) -> SSAValue:
        sizes = [self.outer.index(extent) for extent in shape if not isinstance(extent, int)]
        return self.outer.emit(tensor.EmptyOp(sizes, upstream_type(shape, dtype)))

    def filled(self, shape: Sequence[Index], number: Term) -> SSAValue:
        operands = [self.outer.value(number)], [empty := self.empty(shape, number.dtype)]
        return self.outer.emit(linalg.FillOp(*operands, [empty.type]))

    def _without_reductions(
        self, term: Term, loops: Loops, guards: tuple[Index, ...], done: dict[Term, Term]
    ) -> Term:
        """``guards`` hold where the term is reached. Elsewhere its loads may lie outside."""
        if isinstance(term, terms.DynamicReduce):
            raise UnsupportedError("a reduction with bounds from data has no translation to linalg")
        if term not in done:
            if isinstance(term, terms.Reduce):
                done[term] = self._reduction(term, loops, guards)
            elif isinstance(term, terms.If):
                then = self._without_reductions(term.then, loops, guards + term.nonnegative, {})
                done[term] = terms.with_parts(term, [then, self._otherwise(term, loops, guards)])
            else:
                parts = [self._without_reductions(x, loops, guards, done) for x in term.parts]
                done[term] = terms.with_parts(term, parts)
        return done[term]

    def _otherwise(self, term: terms.If, loops: Loops, guards: tuple[Index, ...]) -> Term:
        """It is reached where the least of the conditions is negative."""
        failing = -reduce(minimum, term.nonnegative) - 1
        return self._without_reductions(term.otherwise, loops, (*guards, failing), {})

    def _reduction(self, term: terms.Reduce, loops: Loops, guards: tuple[Index, ...]) -> Term:
        used = term.names | free_names(*guards)
        kept, reduced = {name: n for name, n in loops.items() if name in used}, dict(term.axes)
        body = self._without_reductions(term.body, {**kept, **reduced}, guards, {})
        if isinstance(term, terms.GenericReduce):
            values, neutral, combine = body.parts, term.identity.parts, term.combine
        else:
            values, neutral = [body], [terms.constant(identity(term.kind, term.dtype), term.dtype)]
            combine = partial(_by_kind, term.kind)
        shape = tuple(kept.values())
        pairs = zip(values, neutral, strict=True)
        values = [terms.branch(guards, lambda x=x: x, lambda y=y: y) for x, y in pairs]
        starts = [
            self.filled(shape, x) if isinstance(x, terms.Constant) else self._everywhere(kept, x)
            for x in neutral
        ]
        results = [TensorRef(shape, x.dtype) for x in values]
        totals = self._generic(kept, reduced, values, starts, combine)
        self.tensors.update(zip(results, totals, strict=True))
        at = [var(name, extent or 1) for name, extent in kept.items()]
        loads = terms.side_by_side(terms.load(x, at) for x in results)
        return loads if isinstance(term, terms.GenericReduce) else loads.parts[0]

    def _everywhere(self, loops: Loops, term: Term) -> SSAValue:
        return self._generic(loops, {}, [term], [self.empty(tuple(loops.values()), term.dtype)])[0]

    def _generic(
        self,
        parallel: Loops,
        reduced: Loops,
        expressions: Sequence[Term],
        starts: Sequence[SSAValue],
        combine: terms.Combiner = lambda _, later: later,
    ) -> Sequence[SSAValue]:
        loops = {**parallel, **reduced}
        dims = {name: AffineExpr.dimension(number) for number, name in enumerate(loops)}
        mapped = {
            x: at for x in _always_loaded(*expressions) if (at := _map(x, loops, dims)) is not None
        }
        inputs, maps = [self.tensors[load.tensor] for load in mapped], list(mapped.values())
        if unsized := [x for x in reduced if not any(dims[x] in at for at in maps)]:
            # As in upstream's pooling, an operand that is never read gives the loops their extents.
            inputs.append(self.empty([loops[name] for name in unsized], BOOL))
            maps.append(tuple(dims[name] for name in unsized))
        maps += [tuple(dims[name] for name in parallel)] * len(starts)

        def value_of(name: str) -> SSAValue:
            if name not in loops:
                return self.outer.index(symbol(name))
            return scalars.emit(linalg.IndexOp(list(loops).index(name)))  # Never in a branch.

        body = Block(
            arg_types=[cast(builtin.TensorType, x.type).element_type for x in (*inputs, *starts)]
        )
        totals = [terms.load(TensorRef((), x.dtype), ()) for x in expressions]
        known = dict[object, SSAValue](zip(mapped, body.args, strict=False))
        known.update(zip(totals, body.args[len(inputs) :], strict=True))
        scalars = Scalars(body, self.tensors, value_of, ChainMap(known))
        body.add_op(linalg.YieldOp(*map(scalars.value, combine(totals, expressions))))
        kinds = [IteratorTypeAttr.parallel()] * len(parallel)
        kinds += [IteratorTypeAttr.reduction()] * len(reduced)
        attributes = [builtin.AffineMapAttr(AffineMap(len(loops), 0, at)) for at in maps]
        types = [x.type for x in starts]
        self.outer.emit(
            op := linalg.GenericOp(inputs, starts, Region(body), attributes, kinds, types)
        )
        return op.results


def _by_kind(kind: str, earlier: Sequence[Term], later: Sequence[Term]) -> Sequence[Term]:
    return [earlier[0].apply(kind, later[0])]


def _always_loaded(*expressions: Term) -> list[terms.Load]:
    """Not those under a condition, which may lie outside where it fails."""
    return [x for x in outer_terms(*expressions) if isinstance(x, terms.Load) and not x.parts]


def _map(
    load: terms.Load, loops: Loops, dims: Mapping[str, AffineExpr]
) -> tuple[AffineExpr, ...] | None:
    """Nothing, unless upstream can tell that it stays inside."""
    results = []
    for index, extent in zip(load.expressions, load.tensor.shape, strict=True):
        if (atom := as_atom(index)) and loops.get(atom.text, extent) != extent:
            return None  # A loop by itself would take its extent from this axis.
        result = AffineExpr.constant(0)
        for atoms, factor in terms_of(index).items():
            if factor < 0 or len(atoms) > 1 or (atoms and atoms[0].text not in dims):
                return None
            result += dims[atoms[0].text] * factor if atoms else factor
        results.append(result)
    return tuple(results)

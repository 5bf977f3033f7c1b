"""A kernel as terms, and the way to it from IR and back."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from ...core.index import Index, free_names, substitute, symbol, var
from ...core.shapes import Shape
from ...errors import InvalidModelError
from .. import nn
from ..common.array_syntax import DataAttr
from ..common.arrays import Array
from ..common.syntax import IndicesAttr
from ..common.types import SCALAR_TYPES, decode_type, shape_of, tensor_type
from ..nn.regions import yielded
from . import ops, terms
from .nest import Nest, NestAttr
from .terms import TensorRef, Term


def axis_name(axis: int) -> str:
    return f"i{axis}"


def axis_variables(shape: Shape) -> Shape:
    return tuple(var(axis_name(axis), extent or 1) for axis, extent in enumerate(shape))


def at_position(indices: Sequence[Index]) -> dict[str, Index]:
    """The values of a stage's variables at one element."""
    return {axis_name(axis): index for axis, index in enumerate(indices)}


@dataclass(eq=False)
class Stage:
    results: tuple[TensorRef, ...]
    expressions: tuple[Term, ...]
    nest: Nest | None = None
    scope: str | None = None

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def variables(self) -> Shape:
        return axis_variables(self.shape)

    @property
    def likely_expressions(self) -> tuple[Term, ...]:
        return tuple(expression.likely for expression in self.expressions)

    @property
    def loads(self) -> list[terms.Load]:
        return terms.loads(*self.expressions)


@dataclass
class StageGraph:
    inputs: list[TensorRef]
    stages: list[Stage] = field(default_factory=list)
    outputs: list[TensorRef] = field(default_factory=list)

    def compute(
        self, shape: Shape, element: Callable[[Shape], Term], scope: str | None = None
    ) -> TensorRef:
        """Adds a stage whose element at each position is ``element(position)``."""
        expression = element(axis_variables(shape))
        self.stages.append(Stage((TensorRef(shape, expression.dtype),), (expression,), None, scope))
        return self.stages[-1].results[0]

    def producers(self) -> dict[TensorRef, Stage]:
        return {tensor: stage for stage in self.stages for tensor in stage.results}

    def verify(self) -> None:
        """Refuses the mistakes that the IR could not show, or could not even hold."""
        known = set(self.inputs)
        for number, stage in enumerate(self.stages):
            if not isinstance(stage.expressions, Sequence):
                raise InvalidModelError(f"stage {number}: expressions must be a tuple of terms")
            if any(load.tensor not in known for load in stage.loads):
                raise InvalidModelError(f"stage {number} reads a tensor before it is computed")
            known.update(stage.results)
            for outer in terms.reductions(*stage.expressions):
                inner = {name for x in terms.reductions(outer.body) for name, _ in x.axes}
                if twice := inner.intersection(dict(outer.axes)):
                    raise InvalidModelError(
                        f"stage {number}: two nested reductions bind {min(twice)}: give the inner "
                        "one, or its Substitution, the number of enclosing variables as depth"
                    )


def read_kernel(kernel: ops.KernelOp) -> StageGraph:
    block = kernel.body.block
    tensors: dict[SSAValue, TensorRef] = {x: TensorRef(*decode_type(x.type)) for x in block.args}
    graph = StageGraph(list(tensors.values()))
    for op in kernel.stages:
        expressions = read_expressions(op.body.block, tensors, shape_of(op.outputs[0]))
        results = tuple(TensorRef(*decode_type(x.type)) for x in op.outputs)
        tensors.update(zip(op.outputs, results, strict=True))
        nest, scope = op.nest.data if op.nest else None, op.scope.data if op.scope else None
        graph.stages.append(Stage(results, expressions, nest, scope))
    graph.outputs = [tensors[value] for value in yielded(block)]
    return graph


def read_expressions(
    block: Block, tensors: Mapping[SSAValue, TensorRef], shape: Shape
) -> tuple[Term, ...]:
    return _Reader(tensors).block(block, at_position(axis_variables(shape)), 0)


def read_combiner(block: Block) -> terms.Combiner:
    """Of a block that uses nothing but its arguments."""
    return partial(_Reader({}).combine, block, {})


class _Reader:
    def __init__(self, tensors: Mapping[SSAValue, TensorRef]) -> None:
        self.tensors = tensors
        self.terms: dict[SSAValue, Term] = {}

    def block(self, block: Block, scope: Mapping[str, Index], depth: int) -> tuple[Term, ...]:
        for op in block.ops:
            if isinstance(op, nn.ValueOp):
                self.terms[op.result] = self.term(op, scope, depth)
            elif isinstance(op, ops.ReduceOp):
                self.terms.update(zip(op.outputs, self.reduce(op, scope, depth), strict=True))
        return tuple(self.terms[value] for value in yielded(block))

    def reduce(self, op: ops.ReduceOp, scope: Mapping[str, Index], depth: int) -> Sequence[Term]:
        names, extents = [str(axis) for axis in op.axes.data], op.extents.data

        def body(*variables: Index) -> Sequence[Term]:
            inside = {**scope, **dict(zip(names, variables, strict=True))}
            return self.block(op.body.block, inside, depth + len(names))

        if op.kind:
            return [terms.reduce(op.kind.data, extents, lambda *at: body(*at)[0], depth=depth)]
        neutral = [self.terms[value] for value in op.identity]
        combine = partial(self.combine, op.regions[1].block, scope)
        return terms.generic_reduce(combine, neutral, extents, body, depth=depth)

    def combine(
        self, block: Block, scope: Mapping[str, Index], *sides: Sequence[Term]
    ) -> Sequence[Term]:
        self.terms.update(zip(block.args, (x for side in sides for x in side), strict=True))
        return self.block(block, scope, 0)

    def term(self, op: nn.ValueOp, scope: Mapping[str, Index], depth: int) -> Term:
        match op:
            case nn.ConstantOp():
                return terms.constant(op.value.data.read(), op.dtype)
            case nn.SelectOp() if ops.UNLIKELY in op.attributes:
                return terms.unlikely(*(self.terms[value] for value in op.operands))
            case nn.ElementwiseOp():
                operands = tuple(self.terms[value] for value in op.operands)
                return terms.Apply(op.dtype, op.function_name, operands)
            case nn.BitcastOp():
                return terms.bitcast(self.terms[op.input], op.dtype)
            case ops.IndexOp():
                return terms.position(substitute(op.value.data, scope))
            case ops.ChooseOp():
                options = [self.terms[value] for value in op.options]
                return terms.choose(substitute(op.index.data, scope), options)
            case ops.LoadOp():
                indices = (
                    self.terms[x] if isinstance(x, SSAValue) else substitute(x, scope)
                    for x in op.subscripts
                )
                return terms.load(self.tensors[op.tensor], indices)
            case ops.DynamicReduceOp():

                def step(counter: Term) -> Term:
                    self.terms[op.body.block.args[0]] = counter
                    return self.block(op.body.block, scope, depth)[0]

                return terms.dynamic_reduce(op.kind.data, self.terms[op.count], step)
            case _:
                assert isinstance(op, ops.IfOp)
                return terms.branch(
                    (substitute(condition, scope) for condition in op.nonnegative.data),
                    lambda: self.block(op.then.block, scope, depth)[0],
                    lambda: self.block(op.otherwise.block, scope, depth)[0],
                )


def write_kernel(graph: StageGraph, name: str) -> ops.KernelOp:
    block = Block(arg_types=[tensor_type(x.shape, x.dtype) for x in graph.inputs])
    values: dict[TensorRef, SSAValue] = dict(zip(graph.inputs, block.args, strict=True))
    for stage in graph.stages:
        op = ops.StageOp.of(
            [],
            *(tensor_type(x.shape, x.dtype) for x in stage.results),
            body=write_expressions(stage.expressions, values, Block()),
            scope=stage.scope,
            nest=NestAttr(stage.nest) if stage.nest else None,
        )
        block.add_op(op)
        values.update(zip(stage.results, op.results, strict=True))
    block.add_op(ops.YieldOp.of([values[tensor] for tensor in graph.outputs]))
    return ops.KernelOp.of(body=block, sym_name=name)


def write_expressions(
    expressions: Sequence[Term], tensors: Mapping[TensorRef, SSAValue], into: Block
) -> Block:
    return _Writer(tensors, ChainMap(), into).finish(*expressions)


def rewrite_kernel(kernel: ops.KernelOp, graph: StageGraph) -> None:
    """Gives ``kernel`` the body of ``graph``."""
    graph.verify()
    new = write_kernel(graph, kernel.sym_name.data)
    old = kernel.body.block
    for before, after in zip(old.args, new.body.block.args, strict=True):
        after.name_hint = before.name_hint
    kernel.body.erase_block(old, safe_erase=False)
    new.body.move_blocks(kernel.body)


@lru_cache(1 << 12)
def _without_ranges(index: Index) -> Index:
    return substitute(index, {name: symbol(name) for name in free_names(index)})


def _axes_of(term: terms.Reduce) -> dict[str, Any]:
    return {"axes": [symbol(name) for name, _ in term.axes], "extents": dict(term.axes).values()}


_ELEMENTWISE = {
    op.name.removeprefix("nn."): op
    for op in nn.NN.operations
    if issubclass(op, nn.ElementwiseOp | nn.BitcastOp)
}


class _Writer:
    """Fills one block. What an enclosing block has computed is reused."""

    def __init__(
        self, tensors: Mapping[TensorRef, SSAValue], known: ChainMap[Term, SSAValue], block: Block
    ) -> None:
        self.tensors, self.known, self.block = tensors, known.new_child(), block

    def finish(self, *results: Term) -> Block:
        self.block.add_op(ops.YieldOp.of([self.value(term) for term in results]))
        return self.block

    def value(self, term: Term) -> SSAValue:
        if term not in self.known and isinstance(term, terms.Result):
            self.block.add_op(op := self.generic_reduce(term.total))
            self.known.update(zip(term.total.results, op.results, strict=True))
        elif term not in self.known:
            self.block.add_op(op := self.operation(term))
            self.known[term] = op.results[0]
        return self.known[term]

    def nested(self, *results: Term) -> Block:
        return _Writer(self.tensors, self.known, Block()).finish(*results)

    def generic_reduce(self, term: terms.GenericReduce) -> Operation:
        neutral = list(map(self.value, term.identity.parts))
        types = [x.type for x in neutral]
        op = ops.ReduceOp.of(neutral, *types, body=self.nested(*term.body.parts), **_axes_of(term))
        inside = _Writer(self.tensors, self.known, Block(arg_types=types * 2))
        inside.known.update(zip(term.arguments, inside.block.args, strict=True))
        op.add_region(Region(inside.finish(*term.combiner.parts)))
        return op

    def operation(self, term: Term) -> Operation:
        result = SCALAR_TYPES[term.dtype]
        match term:
            case terms.Constant():
                return nn.ConstantOp.of([], result, value=DataAttr(Array.of(term.value)))
            case terms.Apply():
                op = _ELEMENTWISE[term.function].of(list(map(self.value, term.operands)), result)
                if isinstance(term, terms.Unlikely):
                    op.attributes[ops.UNLIKELY] = UnitAttr()
                return op
            case terms.Position():
                return ops.IndexOp.of([], result, value=_without_ranges(term.index))
            case terms.Choose():
                options = list(map(self.value, term.options))
                return ops.ChooseOp.of(options, result, index=_without_ranges(term.index))
            case terms.Load():
                numbers = iter(range(len(term.parts)))
                indices = [
                    ops.picked(next(numbers)) if isinstance(x, Term) else _without_ranges(x)
                    for x in term.indices
                ]
                operands = [self.tensors[term.tensor], *map(self.value, term.parts)]
                return ops.LoadOp.of(operands, result, indices=indices)
            case terms.Reduce():
                body = self.nested(term.body)
                return ops.ReduceOp.of([], result, body=body, kind=term.kind, **_axes_of(term))
            case terms.DynamicReduce():
                count = self.value(term.count)
                inside = _Writer(self.tensors, self.known, Block(arg_types=[count.type]))
                inside.known[term.counter] = inside.block.args[0]
                body = inside.finish(term.body)
                return ops.DynamicReduceOp.of([count], result, body=body, kind=term.kind)
            case _:
                assert isinstance(term, terms.If)
                conditions = IndicesAttr(tuple(map(_without_ranges, term.nonnegative)))
                return ops.IfOp.create(
                    result_types=[result],
                    properties={"nonnegative": conditions},
                    regions=[Region(self.nested(part)) for part in term.parts],
                )

"""Sorts the operations of the main function into a graph and runs of operations for loop kernels.

A run stays open until the graph needs one of its results. It cannot end while a later operation
needs a value that no buffer of the plan can hold, such as a memref that the run has allocated.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, VectorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...core.index import Index, free_names, is_nonnegative, symbol
from ...core.index_syntax import symbol_name
from ...dialects import nn
from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import element_dtype, is_tensor, tensor_type
from ...dialects.entry import main_function
from ...dialects.settings import record_version
from ...dialects.te import terms
from ...errors import InvalidModelError, UnsupportedError
from ..kernel_names import KernelNames
from .aliases import VIEWS, Aliases
from .calls import erase_idle_functions
from .graph.translator import Translator
from .graph.values import Values
from .interface import Interface
from .legality import require_supported
from .operations import (
    callee_name,
    element_of,
    functions_by_name,
    is_memref,
    is_scalar,
    reached,
    used_values,
)
from .outline import Outliner
from .preparation import SPLICED, is_table, join_blocks, lift_data, splice
from .scope import Scope
from .shapes import size_operands


def convert_main(module: ModuleOp, loop_kernels: bool) -> None:
    main, functions = main_function(module), functions_by_name(module)
    require_supported(main, functions)
    for op in reached([main], functions):
        if callee_name(op) == main.sym_name.data:
            raise InvalidModelError(f"{place_of(op)}: run func-inline first")
    join_blocks(main)
    for op in [x for x in main.body.block.ops if SPLICED in x.attributes]:
        splice(op)
    lift_data(main, functions)
    graph = _Partition(module, main, loop_kernels).graph_function()
    Rewriter.replace_op(main, graph)
    erase_idle_functions(module, [graph])
    for op in [x for x in module.ops if x.name == "memref.global"]:
        Rewriter.erase_op(op)
    record_version(module)


class _Partition:
    def __init__(self, module: ModuleOp, main: FuncOp, loop_kernels: bool) -> None:
        self.main, self.names, self.body = main, KernelNames(module), Block()
        self.graph = nn.Graph(self.body.add_op, main.location)
        self.values, functions = Values(self.graph, loop_kernels), functions_by_name(module)
        self.scope = Scope(self.values, Aliases(main, functions), functions)
        self.interface = Interface(main, self.body, self.scope)
        *self.ops, self.end = main.body.block.ops
        self.last_use = {
            x: n for n, op in enumerate([*self.ops, self.end]) for x in used_values(op)
        }
        self.has_tensors = any(map(is_tensor, self.last_use))
        self.returned = self.scope.aliases.roots(self.end.operands)
        self.measured: set[str] = set()
        self.position = 0
        self.run: list[Operation] = []
        self.pending: dict[SSAValue, None] = {}
        """The results of the run."""
        self.written: set[SSAValue] = set()
        self.open_until = -1
        """The last position that needs something which cannot leave the run."""

    def graph_function(self) -> FuncOp:
        self.keep_from_freeing([x for x in self.main.args if is_memref(x)])
        for position, op in enumerate(self.ops):
            if op.parent is not None:
                self.position, self.graph.location = position, op.location
                self.place(op)
        self.position = len(self.ops)
        return self.interface.finish(self.results())

    def place(self, op: Operation) -> None:
        self.measure_sizes(op)
        if self.takes_memory(op):
            return
        if reason := self.why_not_in_graph(op):
            self.require_loop_kernels(reason)
            self.add_to_run(op)

    def require_loop_kernels(self, reason: str) -> None:
        if not self.values.has_fallback:
            raise UnsupportedError(
                f"{reason}. That needs a loop kernel, which has no gradient, does not run on HLSL "
                "and cannot be exported as linalg"
            )

    def takes_memory(self, op: Operation) -> bool:
        """Deals with an operation that only makes or views a memref, or asks for its extent."""
        scope, is_ready = self.scope, not any(x in self.pending for x in op.operands)
        if op.name in ("memref.dim", "tensor.dim"):
            if (extent := scope.shapes.index(op.results[0])) is None:
                return False
            scope.define(op.results[0], terms.position(extent))
            scope.rebuild(op)
        elif op.name == "memref.get_global":
            self.interface.add_global(op)
            self.keep_from_freeing(op.results)
        elif op.name == "memref.alloc":
            return self.plans_temporary(op)
        elif op.name == "bufferization.to_buffer" and op.operands[0] in scope.known:
            scope.define_as(op.results[0], self.values.tensor(scope.known[op.operands[0]]))
            self.keep_from_freeing(op.results)
        elif op.name == "bufferization.to_tensor":
            if (contents := self.contents(op.operands[0])) is None:
                return False
            scope.define_as(op.results[0], contents)
        elif op.name in VIEWS and any(map(is_memref, op.results)) and is_ready:
            scope.shapes.infer(op)
            scope.rebuild(op)
        else:
            return False
        return True

    def plans_temporary(self, op: Operation) -> bool:
        scope, (root,) = self.scope, op.results
        scope.shapes.infer(op)
        shape, deallocs = scope.shapes.get(root), scope.aliases.deallocs[root]
        is_plain = getattr(root.type, "layout").name == "none"  # noqa: B009
        is_plain &= not isinstance(element_of(root.type), VectorType)
        is_alone = all(scope.aliases.roots(x.operands) == {root} for x in deallocs)
        if shape is None or not (is_plain and is_alone and all(map(is_nonnegative, shape))):
            return False
        scope.contents[root] = None
        self.keep_from_freeing([root])
        return True

    def keep_from_freeing(self, roots: Sequence[SSAValue]) -> None:
        """The plan or the caller owns their memory."""
        aliases = self.scope.aliases
        for op in {x for root in roots for x in aliases.deallocs[root]}:
            if op.parent and aliases.roots(op.operands) <= self.scope.contents.keys():
                Rewriter.erase_op(op)

    def contents(self, memref: SSAValue) -> nn.Tensor | None:
        """What a whole memref of the plan holds now, if the graph can have that."""
        scope = self.scope
        while (op := memref.owner) in scope.rebuilt and isinstance(op, Operation):
            if op.name != "memref.cast" or not self.is_safe_cast(op):
                return None
            memref = op.operands[0]
        if memref not in scope.contents or (memref in self.written and not self.close()):
            return None
        shape = scope.shapes.get(memref) or ()
        return scope.contents[memref] or self.graph.full(shape, 0, element_dtype(memref.type))

    def is_safe_cast(self, op: Operation) -> bool:
        return self.scope.shapes.get(op.operands[0]) == self.scope.shapes.get(op.results[0])

    def measure_sizes(self, op: Operation) -> None:
        """Names the extents of a result that depend on data, if the graph may need them."""
        scope = self.scope
        sizes = [x for x in dict.fromkeys(size_operands(op)) if scope.shapes.index(x) is None]
        if not sizes or not (is_tensor(op.results[0]) or op.results[0] in self.returned):
            return
        if any(x in self.pending for x in sizes):
            self.close()
        if all(x in scope.known for x in sizes):
            parts = [self.values.tensor(scope.known[x]).reshape([1]) for x in sizes]
            names = self.measure(self.graph.concat(parts, 0), sizes)
            for size, extent in zip(sizes, names, strict=True):
                scope.define(size, terms.position(extent))

    def measure(self, sizes: nn.Tensor, named_after: Sequence[SSAValue]) -> list[Index]:
        names: list[Index] = []
        for value in named_after:
            name = symbol_name(f"{value.name_hint or 'size'}_{len(self.measured)}")
            self.measured.add(name)
            names.append(symbol(name))
        measure = nn.MeasureOp.of([sizes.value], names=names)
        measure.location = self.graph.location
        self.graph.insert(measure)
        return names

    def why_not_in_graph(self, op: Operation) -> str | None:
        """Adds ``op`` to the graph, or else says why not."""
        scope, used = self.scope, used_values(op)
        waiting = [x for x in used if x in self.pending]
        if not all(x in scope.known or x in self.pending for x in used):
            return f"{place_of(op)}: it works on memrefs or vectors"
        is_scalar_work = all(map(is_scalar, op.results)) and (op.results or op.name == "cf.assert")
        if waiting and (is_scalar_work or self.position <= self.open_until):
            return f"{place_of(op)}: it needs the result of a loop kernel"
        if waiting:
            if reason := self.translate(op, stand_ins=waiting):
                return reason
            self.close()
        if reason := self.translate(op):
            return reason
        is_literal = op.name == "tensor.empty" or (op.name == "arith.constant" and not is_table(op))
        if is_literal or (is_scalar_work and not op.regions):
            scope.rebuild(op)
        return None

    def translate(self, op: Operation, stand_ins: Sequence[SSAValue] = ()) -> str | None:
        """With ``stand_ins`` for the results of the run, it only finds out whether it could."""
        scope, graph, scratch = self.scope, self.graph, Block()
        known, guards = scope.known.new_child(), len(graph.guards)
        for x in stand_ins:
            type = tensor_type(scope.shapes.get(x) or (), element_dtype(x.type))
            tensor = self.values.of(graph(scratch.insert_arg(type, 0)))
            known[x] = terms.load(tensor, ()) if is_scalar(x) else tensor
        graph.insert, reason = scratch.add_op, None
        try:
            Translator(self.values, known).outermost(op)
        except UnsupportedError as error:
            reason = str(error)
        graph.insert = self.body.add_op
        if self.values.has_fallback and self.measured & free_names(*graph.guards[guards:]):
            reason = f"{place_of(op)}: its extents must be checked as it runs"
        if reason or stand_ins:
            del graph.guards[guards:]
            scratch.drop_all_references()
            return reason
        self.body.add_ops([scratch.detach_op(x) for x in list(scratch.ops)])
        for value, x in known.maps[0].items():
            scope.define(value, x)
        return None

    def add_to_run(self, op: Operation) -> None:
        self.scope.shapes.infer(op)
        self.run.append(op)
        self.written.update(self.scope.aliases.writers([op]))
        for x in op.results:
            self.pending[x] = None
            if not is_scalar(x) and not (is_tensor(x) and self.scope.shapes.get(x) is not None):
                self.open_until = max(self.open_until, self.last_use.get(x, -1))

    def close(self) -> bool:
        """Ends the run, if it can end before the present operation."""
        if self.position <= self.open_until:
            return False
        self.outline([x for x in self.pending if self.last_use.get(x, -1) >= self.position])
        return True

    def outline(self, exports: Sequence[SSAValue]) -> None:
        scope = self.scope
        location = self.run[0].location if self.run else self.end.location
        if not self.run and not exports:
            return
        self.measure_by_rehearsal(exports)
        outliner = Outliner(scope, self.run, location)
        for value in exports:
            outliner.export(
                value, nn.builder.valid_shape(self.graph, scope.shapes.get(value) or ())
            )
        for value, result in self.call(outliner, "loops"):
            if value is not None:
                scope.define_as(value, result)
        self.run, self.pending, self.written = [], {}, set()

    def measure_by_rehearsal(self, exports: Sequence[SSAValue]) -> None:
        """Where only the run itself tells a result's extent, it first runs on copies for that."""
        shapes = self.scope.shapes
        axes = [(x, a) for x in exports for a, n in enumerate(shapes.extents(x)) if n is None]
        if not axes:
            return
        outliner = Outliner(self.scope, self.run, self.end.location)
        outliner.export_extents(axes)
        *_, (_, sizes) = self.call(outliner, "sizes", is_silent=True)
        for (value, axis), extent in zip(
            axes, self.measure(sizes, [x for x, _ in axes]), strict=True
        ):
            extents = list(shapes.extents(value))
            extents[axis] = extent
            shapes.found[value] = extents

    def call(
        self, outliner: Outliner, stem: str, *, is_silent: bool = False
    ) -> list[tuple[SSAValue | None, nn.Tensor]]:
        kernel, results = outliner.finish(self.names.fresh(stem))
        for op in [x for x in kernel.walk() if is_silent and x.name == "vector.print"]:
            Rewriter.erase_op(op)
        Rewriter.insert_op(kernel, InsertPoint.before(self.main))
        return results

    def results(self) -> list[nn.Tensor]:
        scope, values = self.scope, self.end.operands
        exports = [x for x in dict.fromkeys(values) if self.is_computed_in_loops(x)]
        if exports:
            self.require_loop_kernels(f"{place_of(self.end)}: it gives a view of a memref")
        self.outline(exports)
        return [
            self.values.tensor(scope.known[x]) if x in scope.known else self.whole(x)
            for x in values
        ]

    def whole(self, x: SSAValue) -> nn.Tensor:
        zeros = (self.scope.shapes.get(x) or (), 0, element_dtype(x.type))
        return self.scope.contents[x] or self.graph.full(*zeros)

    def is_computed_in_loops(self, x: SSAValue) -> bool:
        """Loop kernels keep to the order of scalar arithmetic, which a graph need not."""
        scope = self.scope
        if x not in scope.known:
            return x not in scope.contents
        is_arithmetic = is_scalar(x) and x.owner in scope.rebuilt and scope.index(x) is None
        return (
            is_arithmetic and self.values.has_fallback and (bool(self.run) or not self.has_tensors)
        )

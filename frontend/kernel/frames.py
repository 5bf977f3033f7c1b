"""A call of a function, which is always inlined, and its loops."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

from xdsl.ir import Block, Region, SSAValue

from ...core.limits import MAX_ELEMENTS
from ...dialects.common.syntax import segment_sizes
from ...errors import UnsupportedError
from ...lowering.upstream.builder import INDEX, SEGMENTS
from . import integers, library, scalars
from .arrays import RestartError
from .branches import both, joining_slot, label
from .carried import Carried
from .integers import Integer, index_of
from .iterations import Iteration, iteration_of
from .kinds import Maybe, NumberKind, Unbound, arrays_in, join, kind_of
from .liveness import Names, effects_of, names_in, read_by_iteration
from .reductions import Reduction, reduction_of
from .scalars import Scalar, run_python
from .slots import give_all, slot_for, take_all
from .statements import RESULT, RETURNED, SKIPS, STOPS, Statements

_CLEAR = dict.fromkeys((SKIPS, STOPS, RETURNED), False)
_IN_PARALLEL = Unbound(
    "is assigned in a parallel loop, so one iteration cannot pass it to another or to what follows "
    "the loop, except by a reduction such as 'total += x' or 'best = max(best, x)'"
)


class Frame(Statements):
    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Gives the function's result."""
        given = run_python(
            inspect.signature(self.function, follow_wrapped=False).bind, *args, **kwargs
        )
        given.apply_defaults()
        self.variables = {k: self.constant(x, ast.Name(k)) for k, x in given.arguments.items()}
        self.variables |= _CLEAR
        self.after_exit, body = frozenset([RESULT]), self.source.body
        self.block(body, self.after_exit)
        result = self.variables.get(RESULT)
        if isinstance(result, Maybe) and result.value is not None:
            with self.at(body[-1]):
                scalars.require(self.code, result.is_bound, "the function ended without a result")
        return (
            result.value
            if isinstance(result, Maybe)
            else None
            if isinstance(result, Unbound)
            else result
        )

    def inline(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        frame = self
        while frame:
            if frame.function is function:
                raise UnsupportedError(f"{function.__name__} calls itself, which a kernel cannot")
            frame = frame.caller
        return Frame(self.translation, function, self).run(args, kwargs)

    def loop(self, node: ast.For | ast.While) -> None:
        after, exits = self.live, effects_of(node.body).exits - {ast.Continue}
        items = self.evaluate(node.iter) if isinstance(node, ast.For) else None
        self.live = header = after | read_by_iteration(node) | effects_of(node.orelse).reads
        iterated, held = self.iterated, items.arrays if isinstance(items, Iteration) else items
        self.iterated = iterated + [("the loop's items", x) for x in arrays_in(held)]
        if isinstance(items, tuple):
            assert isinstance(node, ast.For)
            self._unrolled(node, items, exits)
        else:
            iteration = iteration_of(self.arrays, items) if isinstance(node, ast.For) else None
            if iteration and iteration.is_parallel:
                self._parallel(node, iteration, exits)
            elif iteration and not exits:
                self._for(node, iteration)
            else:
                self._while(node, iteration, exits)
        self.iterated = iterated
        stopped, returned = self.variables[STOPS], self.variables[RETURNED]
        self.variables |= {SKIPS: returned, STOPS: returned}
        self.live = header
        if node.orelse:
            self.live = after
            self.unless(stopped, partial(self.block, node.orelse, after))

    @contextmanager
    def _iteration(self, node: ast.For | ast.While, exits: frozenset[type]) -> Iterator[Names]:
        """Gives what may be read after the body."""
        outer, header = self.after_exit, self.live
        flags = {STOPS} if exits else set()
        flags |= {RETURNED, RESULT} if ast.Return in exits else set()
        self.after_exit = (header - {SKIPS, STOPS, RETURNED}) | flags
        self.variables |= _CLEAR
        yield self.after_exit
        self.after_exit, self.live = outer, header

    def _body(
        self, node: ast.For | ast.While, item: Callable[[], Any], exits: frozenset[type]
    ) -> None:
        with self._iteration(node, exits) as after:
            if isinstance(node, ast.For):
                self.assign(node.target, item())
            self.block(node.body, after)

    def _unrolled(self, node: ast.For, items: Sequence[Any], exits: frozenset[type]) -> None:
        path, header = self.path, self.live
        self.live |= {STOPS, RETURNED, RESULT} if exits else set()
        for number, item in enumerate(items):
            self.path = path, number
            with self.at(node):
                self.unless(
                    self.variables[STOPS], partial(self._body, node, lambda x=item: x, exits)
                )
        self.path, self.live = path, header

    def _assigned(self, node: ast.For | ast.While) -> Names:
        """Not an array that is only updated in place."""
        nodes = [*node.body, *([node.target] if isinstance(node, ast.For) else [])]
        inner = [x for statement in nodes for x in ast.walk(statement)]
        updated = {x.target for x in inner if isinstance(x, ast.AugAssign)}
        rebound = names_in(
            (x for x in inner if isinstance(x, ast.Name) and x not in updated), ast.Store
        )
        return rebound | {
            x.id
            for x in updated
            if isinstance(x, ast.Name) and not _is_array(self.variables.get(x.id))
        }

    def _carried(self, node: ast.For | ast.While, flags: Sequence[str] = ()) -> Carried:
        names = [*sorted(self._assigned(node) & self.live), *flags]
        initial = {name: self.variables.get(name, Unbound()) for name in names}
        frame, before = self, set()
        while frame:
            before.update(*(x.storage.family for x in arrays_in(tuple(frame.variables.values()))))
            frame = frame.caller
        return Carried(self.translation, initial, self.spare_buffer, frozenset(before))

    def _counter(self, value: SSAValue, iteration: Iteration) -> Integer:
        """Inside the loop's body. No loop runs for more than 2**48 iterations."""
        (low, first), (_, end) = integers.limits(iteration.start), integers.limits(iteration.stop)
        x = integers.within(
            self.code, value, low, min(end - 1, first + MAX_ELEMENTS * iteration.step)
        )
        start, stop = index_of(iteration.start), index_of(iteration.stop)
        self.code.scopes[-1].facts += [index_of(x) - start, stop - 1 - index_of(x)]
        return x

    def _bounds(self, iteration: Iteration) -> list[SSAValue]:
        parts = iteration.start, iteration.stop, iteration.step
        return [integers.value_of(self.code, x) for x in parts]

    def _for(self, node: Any, iteration: Iteration) -> None:
        code, carried, before = self.code, self._carried(node), self.variables
        with code.inside(scope := code.scope([INDEX, *carried.types])):
            counter, *states = scope.block.args
            self.variables = before | carried.take(states)
            self._body(node, lambda: iteration.item(self._counter(counter, iteration)), frozenset())
        values = carried.confirm(self.variables)
        with code.inside(scope):
            code.end("scf.yield", give_all(self.arrays, carried.slots, values))
        operands = [*self._bounds(iteration), *carried.operands]
        loop = code.builder().op("scf.for", operands, carried.types, [Region(scope.block)])
        self.variables = before | carried.take(loop.results)

    def _while(self, node: Any, iteration: Iteration | None, exits: frozenset[type]) -> None:
        """A ``for`` loop that may be left early is one too, whose first state is its counter."""
        flags = [STOPS, RETURNED][: len(exits and [STOPS]) + (ast.Return in exits)]
        code, carried, before = self.code, self._carried(node, flags), self.variables
        start, _, step = self._bounds(iteration) if iteration else (None, None, None)
        own = [INDEX] * bool(iteration)
        test, body = (code.scope([*own, *carried.types]) for _ in range(2))

        def goes_on() -> bool | Scalar:
            if not iteration:
                return self.condition(node.test)
            return scalars.compare_integers(
                "less", integers.within(code, test.block.args[0]), iteration.stop
            )

        with code.inside(test):
            self.variables = before | carried.take(test.block.args[len(own) :])
            is_running = scalars.negated(code, self.variables[STOPS])
            condition = scalars.value_of(code, both(self.arrays, is_running, goes_on, node))
        with code.inside(body):
            self.variables = before | carried.take(body.block.args[len(own) :])
            counter = body.block.args[0] if iteration else None
            self._body(
                node, lambda: iteration and iteration.item(self._counter(counter, iteration)), exits
            )
        values, slots = carried.confirm(self.variables), carried.slots
        # The loop ends once it has a result, so no iteration needs to know the type of that.
        result = self.variables.get(RESULT, Unbound())
        last = joining_slot(self.arrays, RESULT, [Unbound(), result], (carried.site, RESULT))
        for block in (test.block, body.block):
            for type in last.types:
                block.insert_arg(type, len(block.args))
        with code.inside(test):
            code.end("scf.condition", [condition, *test.block.args])
        with code.inside(body):
            following = (
                [code.pure("arith.addi", [counter, step], INDEX)] if counter and step else []
            )
            given = give_all(self.arrays, [last, *slots], [result, *values])
            code.end(
                "scf.yield", [*following, *given[len(last.types) :], *given[: len(last.types)]]
            )
        operands = [*([start] if start else []), *carried.operands, *last.give(Unbound(), [])]
        regions = [Region(test.block), Region(body.block)]
        results = code.builder().op("scf.while", operands, body.block.arg_types, regions).results
        *finals, result = take_all([*slots, last], results[len(own) :])
        self.variables = before | dict(zip(carried.names, finals, strict=True)) | {RESULT: result}

    def _parallel(self, node: Any, iteration: Iteration, exits: frozenset[type]) -> None:
        if exits:
            raise UnsupportedError("a parallel loop cannot be left by break or return")
        code, before, assigned = self.code, self.variables, self._assigned(node)
        numbers = [x for x in sorted(assigned & self.live) if scalars.is_number(before.get(x))]
        found = {name: reduction_of(name, node.body, self.evaluate) for name in numbers}
        kinds = {name: self._reduced_kind(name) for name, x in found.items() if x}
        reductions = {name: x for name, x in found.items() if x}
        identities = {name: x.identity(kinds[name]) for name, x in reductions.items()}
        private = dict.fromkeys(assigned, _IN_PARALLEL)
        header, self.live = self.live, (self.live - assigned) | set(reductions)
        with code.inside(scope := code.scope([INDEX])):
            scope.is_parallel, self.variables = True, before | private | identities
            counter = self._counter(scope.block.args[0], iteration)
            self._body(node, lambda: iteration.item(counter), frozenset())
            parts = [self.variables[name] for name in reductions]
            for name, x in zip(reductions, parts, strict=True):
                self._reduced_kind(name, x, kinds[name])
            slots = [slot_for(self.arrays, kind, [], node) for kind in kinds.values()]
            given = give_all(self.arrays, slots, parts)
            regions = list(map(self._combiner, reductions.values(), kinds.values(), given))
            code.end("scf.reduce", given, regions=regions)
        initial = give_all(self.arrays, slots, list(identities.values()))
        loop = code.builder().op(
            "scf.parallel",
            [*self._bounds(iteration), *initial],
            [x.type for x in initial],
            [Region(scope.block)],
            **{SEGMENTS: segment_sizes(1, 1, 1, len(initial))},
        )
        self.variables, self.live = before | private, header
        for (name, x), total in zip(reductions.items(), take_all(slots, loop.results), strict=True):
            operands = before[name], total
            self.variables[name] = (
                library.operate(self.arrays, x.step, *operands)
                if isinstance(x.step, type)
                else library.call(self.arrays, x.step, operands, {})
            )

    def _reduced_kind(self, name: str, part: Any = None, assumed: NumberKind | None = None) -> Any:
        """Without ``part``, the type to assume. With it, it starts again unless that was right."""
        kinds, key = self.translation.findings.kinds, (self.translation.site, name)
        kind: Any = kind_of(self.variables[name] if assumed is None else part)
        kind = join(kind, assumed or kinds.get(key, kind), label(name))
        if isinstance(kind, NumberKind) and kind.is_integer:
            kind = NumberKind(kind.dtype, True, integers.LEAST, integers.MOST)
        if assumed and kind != assumed:
            kinds[key] = kind
            raise RestartError
        return kind

    def _combiner(self, reduction: Reduction, kind: NumberKind, value: SSAValue) -> Region:
        b = self.code.builder().inside(block := Block(arg_types=[value.type] * 2))
        b.op("scf.reduce.return", [b.value(reduction.operation(kind), block.args, value.type)])
        return Region(block)


def _is_array(x: Any) -> bool:
    return bool(arrays_in(x)) and not isinstance(x, tuple)

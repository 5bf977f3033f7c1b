"""Loops that run in order."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

from xdsl.ir import Region, SSAValue

from ...core.limits import MAX_ELEMENTS
from ...lowering.upstream.builder import INDEX
from . import integers, scalars
from .arrays import Array, has_known_sign
from .branches import both, joining_slot
from .carried import Carried
from .integers import Integer, index_of
from .iterations import Iteration, iteration_of
from .kinds import Maybe, Unbound, arrays_in
from .liveness import Names, effects_of, names_in, read_by_iteration
from .scalars import Scalar
from .slots import give_all, take_all
from .statements import CLEAR, RESULT, RETURNED, SKIPS, STOPS, Statements


class Loops(Statements):
    @abstractmethod
    def parallel(self, node: Any, iteration: Iteration, exits: frozenset[type]) -> None: ...

    def loop(self, node: ast.For | ast.While) -> None:
        after, exits = self.live, effects_of(node.body).exits - {ast.Continue}
        items = self.evaluate(node.iter) if isinstance(node, ast.For) else None
        self.live = header = after | read_by_iteration(node) | effects_of(node.orelse).reads
        iterated, held = self.iterated, items.arrays if isinstance(items, Iteration) else items
        self.iterated = iterated + [("the loop's items", x) for x in arrays_in(held)]
        if isinstance(node, ast.While):
            self._while(node, None, exits)
        elif isinstance(items, tuple):
            self._unrolled(node, items, exits)
        else:
            self._versioned(node, iteration_of(self.arrays, items), exits)
        self.iterated = iterated
        stopped, returned = self.variables[STOPS], self.variables[RETURNED]
        self.variables |= {SKIPS: returned, STOPS: returned}
        self.live = header
        if node.orelse:
            self.live = after
            self.unless(stopped, partial(self.block, node.orelse, after))

    def _versioned(self, node: ast.For, iteration: Iteration, exits: frozenset[type]) -> None:
        """A loop that may start below zero gets a copy for where it does not.

        There its variable needs no counting from the end, and its subscripts can be affine.
        """

        def emit(*, is_rare: bool = False) -> None:
            self.code.scopes[-1].is_rare |= is_rare
            if iteration.is_parallel:
                self.parallel(node, iteration, exits)
            elif exits:
                self._while(node, iteration, exits)
            else:
                self._for(node, iteration)

        keys = (x.slice for x in ast.walk(node) if isinstance(x, ast.Subscript))
        is_subscript = names_in([node.target], ast.Store) & names_in(keys, ast.Load)
        is_rare = any(scope.is_rare for scope in self.code.scopes)
        if has_known_sign(iteration.start) or is_rare or not is_subscript:
            emit()
            return
        self.live |= {STOPS, RETURNED} if exits else set()
        is_usual = scalars.compare_integers("greater_equal", iteration.start, 0)
        self.join(is_usual, [emit, partial(emit, is_rare=True)])

    @contextmanager
    def _iteration(self, node: ast.For | ast.While, exits: frozenset[type]) -> Iterator[Names]:
        """Gives what may be read after the body."""
        outer, header = self.after_exit, self.live
        flags = {STOPS} if exits else set()
        flags |= {RETURNED, RESULT} if ast.Return in exits else set()
        self.after_exit = (header - {SKIPS, STOPS, RETURNED}) | flags
        self.variables |= CLEAR
        yield self.after_exit
        self.after_exit, self.live = outer, header

    def body(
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
                    self.variables[STOPS], partial(self.body, node, lambda x=item: x, exits)
                )
        self.path, self.live = path, header

    def assigned(self, node: ast.For | ast.While) -> Names:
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
        names = [*sorted(self.assigned(node) & self.live), *flags]
        initial = {name: self.variables.get(name, Unbound()) for name in names}
        frame, before = self, set()
        while frame:
            before.update(*(x.storage.family for x in arrays_in(tuple(frame.variables.values()))))
            frame = frame.caller
        return Carried(self.translation, initial, self.spare_buffer, frozenset(before))

    def counter(self, value: SSAValue, iteration: Iteration) -> Integer:
        """Inside the loop's body. No loop runs for more than 2**48 iterations."""
        (low, first), (_, end) = integers.limits(iteration.start), integers.limits(iteration.stop)
        x = integers.within(
            self.code, value, low, min(end - 1, first + MAX_ELEMENTS * iteration.step)
        )
        start, stop = index_of(iteration.start), index_of(iteration.stop)
        self.code.scopes[-1].facts += [index_of(x) - start, stop - 1 - index_of(x)]
        return x

    def bounds(self, iteration: Iteration) -> list[SSAValue]:
        parts = iteration.start, iteration.stop, iteration.step
        return [integers.value_of(self.code, x) for x in parts]

    def _for(self, node: Any, iteration: Iteration) -> None:
        code, carried, before = self.code, self._carried(node), self.variables
        with code.inside(scope := code.scope([INDEX, *carried.types])):
            counter, *states = scope.block.args
            self.variables = before | carried.take(states)
            self.body(node, lambda: iteration.item(self.counter(counter, iteration)), frozenset())
        values = carried.confirm(self.variables)
        with code.inside(scope):
            code.end("scf.yield", give_all(self.arrays, carried.slots, values))
        operands = [*self.bounds(iteration), *carried.operands]
        loop = code.builder().op("scf.for", operands, carried.types, [Region(scope.block)])
        self.variables = before | carried.take(loop.results)

    def _while(self, node: Any, iteration: Iteration | None, exits: frozenset[type]) -> None:
        """A ``for`` loop that may be left early is one too, whose first state is its counter."""
        flags = [STOPS, RETURNED] if ast.Return in exits else [STOPS] if exits else []
        code, carried, before = self.code, self._carried(node, flags), self.variables
        first = self.bounds(iteration)[:1] if iteration else []
        test, body = (code.scope([INDEX] * len(first) + carried.types) for _ in range(2))

        def goes_on() -> bool | Scalar:
            if not iteration:
                return self.condition(node.test)
            counter = integers.within(code, test.block.args[0])
            return scalars.compare_integers("less", counter, iteration.stop)

        def item() -> Any:
            return iteration and iteration.item(self.counter(body.block.args[0], iteration))

        with code.inside(test):
            self.variables = before | carried.take(test.block.args[len(first) :])
            is_running = scalars.negated(code, self.variables[STOPS])
            condition = scalars.value_of(code, both(self.arrays, is_running, goes_on, node))
        with code.inside(body):
            self.variables = before | carried.take(body.block.args[len(first) :])
            self.body(node, item, exits)
            counters = [body.block.args[0], self.bounds(iteration)[2]] if iteration else []
            following = [code.pure("arith.addi", counters, INDEX)] if counters else []
        # The loop ends once it has a result, so no iteration needs to know the type of that.
        result = self.variables.get(RESULT, Unbound())
        values = [*carried.confirm(self.variables), result]
        last = joining_slot(self.arrays, RESULT, [Unbound(), result], (carried.site, RESULT))
        for block, type in product((test.block, body.block), last.types):
            block.insert_arg(type, len(block.args))
        slots = [*carried.slots, last]
        with code.inside(test):
            code.end("scf.condition", [condition, *test.block.args])
        with code.inside(body):
            code.end("scf.yield", [*following, *give_all(self.arrays, slots, values)])
        operands = [*first, *carried.operands, *last.give(Unbound(), [])]
        regions = [Region(test.block), Region(body.block)]
        results = code.builder().op("scf.while", operands, body.block.arg_types, regions).results
        finals = take_all(slots, results[len(first) :])
        self.variables = before | dict(zip([*carried.names, RESULT], finals, strict=True))


def _is_array(x: Any) -> bool:
    return isinstance(x.value if isinstance(x, Maybe) else x, Array)

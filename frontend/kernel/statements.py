"""Assignments and branches.

``break``, ``continue`` and ``return`` set flags, and what follows runs only if those are clear.
"""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from . import library, scalars, subscripts
from .arrays import Array, Outside, Tile, View
from .branches import Variables, branch, values_in
from .expressions import Evaluator, construct_name
from .integers import Int
from .kinds import arrays_in, describe
from .liveness import Names, effects_of
from .scalars import Scalar

SKIPS, STOPS, RETURNED, RESULT = "it skips", "it stops", "it has returned", "the result"
"""The rest of the iteration is skipped, the loop is over, the function is, and with what."""

FLAGS = frozenset((SKIPS, STOPS, RETURNED, RESULT))
CLEAR = dict.fromkeys((SKIPS, STOPS, RETURNED), False)
_SET_BY = {ast.Continue: [SKIPS], ast.Break: [SKIPS, STOPS], ast.Return: [SKIPS, STOPS, RETURNED]}


class Statements(Evaluator):
    after_exit: Names = frozenset()
    """What may be read after a ``break`` or a ``continue``, with the flags that are."""

    @abstractmethod
    def loop(self, node: ast.For | ast.While) -> None: ...

    def block(self, statements: Sequence[ast.stmt], after: Names) -> None:
        """``after`` is what may be read once they have run."""
        lives = [after]
        for node in reversed(statements[1:]):
            effects = effects_of([node])
            lives.append(
                effects.live_before(lives[-1]) | (self.after_exit if effects.exits else set())
            )
        for number, (node, live) in enumerate(zip(statements, reversed(lives), strict=False)):
            rest, may_exit = statements[number + 1 :], effects_of([node]).exits
            self.live = live | self.after_exit if may_exit else live
            with self.at(node):
                if isinstance(node, ast.If) and rest and (sides := _with_rest(node, rest)):
                    self.live = after | self.after_exit
                    self.fork(self.condition(node.test), *sides)
                    return
                if may_exit and rest:
                    self.live |= {SKIPS}
                self.statement(node)
                if may_exit and rest and (skips := self.variables[SKIPS]) is not False:
                    self.live = after | self.after_exit
                    self.unless(skips, partial(self.block, rest, after))
                    return

    def unless(self, flag: bool | Scalar, action: Callable[[], object]) -> None:
        """Where ``flag`` is clear, so are all the others."""

        def cleared() -> None:
            self.variables |= CLEAR
            action()

        self.join(flag, [lambda: None, cleared])

    def fork(self, condition: bool | Scalar, *sides: Sequence[ast.stmt]) -> None:
        self.join(condition, [partial(self.block, side, self.live) for side in sides])

    def join(self, condition: bool | Scalar, sides: Sequence[Callable[[], object]]) -> None:
        before, live = self.variables, self.live

        def run(side: Callable[[], object]) -> Variables:
            self.variables = dict(before)
            side()
            return {name: x for name, x in self.variables.items() if name in live}

        def spare(name: str, found: Sequence[Variables]) -> View | None:
            self.variables, self.live = before, live
            return self.spare_buffer(name, found)

        site = self.translation.site, len(self.code.scopes)
        joined = branch(self.arrays, condition, [partial(run, x) for x in sides], site, spare)
        self.variables = {name: before[name] for name in FLAGS & before.keys()} | joined
        self.live = live

    def spare_buffer(self, name: str, later: Sequence[Variables] = ()) -> View | None:
        """The kernel's own buffer that a variable is in, if no other refers to it."""
        x = self.variables.get(name)
        if not isinstance(x, Array) or any(isinstance(root, Outside) for root in x.storage.roots):
            return None
        others = [y for v in later for k in v.keys() - {name} for y in arrays_in(v[k])]
        others += (y for _, y in self.live_arrays(but=name))
        if any(y.storage.roots & x.storage.roots for y in others):
            return None
        if isinstance(x, Tile):  # With a buffer, the side that leaves it alone need not copy it.
            is_kept = [side.get(name) is x for side in later]
            is_own = self.code.depth_of(x.tensor.value) == len(self.code.scopes) - 1
            return (
                self.arrays.in_memory(x) if is_own and any(is_kept) and not all(is_kept) else None
            )
        is_allocation = getattr(x.memref.owner, "name", "") == "memref.alloc"
        return x if is_allocation and x.is_contiguous else None

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign(value=ast.expr() as given):
                self.assign(node.target, self.evaluate(given))
            case ast.AugAssign():
                self._update(node)
            case ast.If():
                self.fork(self.condition(node.test), node.body, node.orelse)
            case ast.For() | ast.While():
                self.loop(node)
            case ast.Break() | ast.Continue() | ast.Return():
                if isinstance(node, ast.Return):
                    self.variables[RESULT] = node.value and self.evaluate(node.value)
                self.variables |= dict.fromkeys(_SET_BY[type(node)], True)
            case ast.Assert():
                is_text = isinstance(node.msg, ast.Constant)
                message = getattr(node.msg, "value", "") if is_text else ast.unparse(node)
                scalars.require(self.code, self.condition(node.test), str(message))
            case ast.Expr():
                self.evaluate(node.value)
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                hint = ": use assert" * isinstance(node, ast.Raise)
                raise UnsupportedError(f"{construct_name(node)} is not supported in a kernel{hint}")

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            match target:
                case ast.Name():
                    self.variables[target.id] = value
                    _name(value, target.id)
                case ast.Subscript():
                    self.set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
                case ast.Tuple() | ast.List():
                    parts = self._unpacked(value, len(target.elts))
                    for part, x in zip(target.elts, parts, strict=True):
                        self.assign(part, x)
                case _:
                    raise UnsupportedError("only variables and arrays can be assigned to")

    def _unpacked(self, x: Any, count: int) -> Sequence[Any]:
        if isinstance(x, Array) and (shape := self.arrays.shape(x)):
            has_count = scalars.compare_integers("equal", shape[0], count)
            scalars.require(self.code, has_count, f"it needs {count} items to unpack")
            return [subscripts.get_item(self.arrays, x, number) for number in range(count)]
        if not isinstance(x, tuple) or len(x) != count:
            raise UnsupportedError(f"it needs a tuple of {count}, got {describe(x)}")
        return x

    def _update(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):
            whole, key = self.evaluate(target.value), self.evaluate(target.slice)
            old = self.get_item(whole, key, target)
        else:
            whole, key, old = None, None, self.evaluate(target)
        if isinstance(old, Array) or whole is not None:
            self._require_own(old if whole is None else whole, key, target)
        new = library.operate(self.arrays, type(node.op), old, self.evaluate(node.value))
        if isinstance(old, Array) and not np.can_cast(new.dtype, old.dtype, "same_kind"):
            raise UnsupportedError(f"{new.dtype} cannot update an array of {old.dtype} in place")
        if whole is not None:
            self.set_item(whole, key, new)
        elif isinstance(old, Array):
            self.set_item(old, ..., new)
        else:
            self.assign(target, new)

    def _require_own(self, x: Any, key: Any, target: ast.expr) -> None:
        """Refuses an update of elements that are the same in every iteration of a parallel loop."""
        scopes = self.code.scopes
        depth = max((n for n, scope in enumerate(scopes) if scope.is_parallel), default=0)
        if any(scope.facts and not scope.block.args for scope in scopes[depth:]):
            return  # A test of the loop's variable may pick one iteration.
        if isinstance(x, View) and self.code.depth_of(*values_in((x, key))) < depth:
            raise UnsupportedError(
                f"every iteration of the parallel loop would update {ast.unparse(target)}: "
                "accumulate in a variable that is a number, or in an element for each iteration"
            )


def _with_rest(node: ast.If, rest: Sequence[ast.stmt]) -> list[list[ast.stmt]] | None:
    """Where one side always leaves, the statements after the ``if`` belong to the other."""
    sides = node.body, node.orelse
    ends = [effects_of(side).assigns is not None for side in sides]
    return (
        None
        if all(ends)
        else [[*x, *rest] if end else x for x, end in zip(sides, ends, strict=True)]
    )


def _name(x: Any, name: str) -> None:
    """For those who read the IR."""
    if isinstance(x, Int | Scalar | Array) and name.isascii():
        value = values_in(x)[0]
        value.name_hint = value.name_hint or name

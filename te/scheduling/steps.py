"""The steps that a user takes on one stage of a schedule."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.index import ceildiv
from ...errors import InvalidModelError, did_you_mean
from ..tensors import Operation, in_order
from ..variables import Axis
from .loops import IllegalStepError, Loop, Run, fused, whole

MOST_UNROLLED = 256
"""Copies of a loop's body. More would be slow to compile."""

THREAD_TAGS = tuple(f"{level}Idx.{axis}" for level in ("block", "thread") for axis in "zyx")


@dataclass(frozen=True)
class ThreadAxis:
    tag: str
    extent: Any = None

    def __repr__(self) -> str:
        return self.tag


def thread_axis(dom: Any = None, tag: str = "") -> ThreadAxis:
    """``blockIdx.x`` to ``threadIdx.z``. With ``dom``, only a loop over that range fits it."""
    dom, tag = (None, dom) if isinstance(dom, str) else (dom, tag)
    if tag not in THREAD_TAGS:
        hint = did_you_mean(tag, THREAD_TAGS) or f"; there are {', '.join(sorted(THREAD_TAGS))}"
        raise InvalidModelError(f"thread_axis: there is no axis '{tag}'{hint}")
    return ThreadAxis(tag, dom[1] - dom[0] if isinstance(dom, tuple | list) else dom)


class Stage:
    """The loops that compute one operation, and where they run."""

    def __init__(self, op: Operation, stages: Mapping[Operation, Stage]) -> None:
        """``stages`` are those of the schedule, by the origins of their operations."""
        self.op, self._stages = op, stages
        self._roots = _loops_over(op.axis) | _loops_over(op.reduce_axis)
        self.loops = list(self._roots.values())
        self.has_steps = self.is_inlined = False
        self.host: tuple[Stage, Loop] | None = None
        self.local_by = ""
        """The step that made it, if that keeps it out of global memory."""

    def illegal(self, step: str, reason: str) -> IllegalStepError:
        return IllegalStepError(f"s[{self.op.name}].{step}: {reason}")

    @property
    def order(self) -> str:
        """The step that would give its loops their order."""
        return f"reorder({', '.join(map(repr, self.loops))})"

    def limit_copies(self, copies: int) -> None:
        if copies > MOST_UNROLLED:
            step = next(x.step for x in self.loops if x.mark == "unroll")
            raise self.illegal(step, f"it makes {copies} copies, and {MOST_UNROLLED} is the most")

    def reduce_anew(self, op: Operation) -> None:
        """Computes the same tensors by ``op``, whose reduction's loops come last."""
        self.op, new = op, _loops_over(op.reduce_axis)
        self._roots |= new
        self.loops = [*(x for x in self.loops if not x.is_reduction), *new.values()]

    def split(self, parent: Any, factor: Any = None, nparts: Any = None) -> tuple[Loop, Loop]:
        """An outer and an inner loop. The inner has ``factor`` steps, or the outer ``nparts``."""
        given = f"factor={factor}" if nparts is None else f"nparts={nparts}"
        step = f"split({parent!r}, {given})"
        loop = self._unmarked(parent, step)
        if (factor is None) == (nparts is None):
            raise self.illegal(step, "needs either factor or nparts")
        size = _positive(factor if nparts is None else nparts)
        if size is None:
            raise self.illegal(step, "the size must be a positive integer")
        if len(loop.digits) != 1:
            raise self.illegal(step, "it was fused from pieces of axes: fuse first, then split")
        (digit,) = loop.digits
        inner = size if nparts is None else ceildiv(digit.extent, size)
        if not isinstance(inner, int):
            raise self.illegal(step, f"the extent {digit.extent} is open, so give a factor")
        if not digit.is_first and digit.extent % inner != 0:
            raise self.illegal(step, f"{inner} does not divide the inner loop's {digit.extent}")
        pieces = zip(("outer", "inner"), digit.cut(max(inner, 1)), strict=True)
        first, second = (Loop(f"{loop.name}.{side}", (piece,)) for side, piece in pieces)
        self._replace([loop], [first, second])
        return first, second

    def tile(self, x: Any, y: Any, x_factor: Any, y_factor: Any) -> tuple[Loop, Loop, Loop, Loop]:
        """Splits two loops, and gives ``x.outer, y.outer, x.inner, y.inner`` in that order."""
        before = self.loops, self.has_steps
        try:
            (x_outer, x_inner), (y_outer, y_inner) = (
                self.split(x, x_factor),
                self.split(y, y_factor),
            )
        except IllegalStepError as error:
            self.loops, self.has_steps = before
            step = f"tile({x!r}, {y!r}, {x_factor}, {y_factor})"
            raise self.illegal(step, str(error).partition("): ")[2]) from None
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    def fuse(self, *axes: Any) -> Loop:
        """One loop in place of neighbouring ones."""
        step = f"fuse({', '.join(map(repr, axes))})"
        loops = [self._unmarked(axis, step) for axis in axes]
        first = self.loops.index(loops[0]) if loops else 0
        if not loops or self.loops[first : first + len(loops)] != loops:
            raise self.illegal(step, f"needs neighbouring loops in order, of {self.loops}")
        if len({loop.is_reduction for loop in loops}) > 1:
            raise self.illegal(step, "cannot join a reduction's loop to another")
        digits = fused([digit for loop in loops for digit in loop.digits])
        self._replace(loops, [joined := Loop(".".join([*map(repr, loops), "fused"]), digits)])
        return joined

    def reorder(self, *axes: Any) -> None:
        """Puts these loops in this order, in the places that they hold."""
        step = f"reorder({', '.join(map(repr, axes))})"
        loops = [self.find(axis, step) for axis in axes]
        if len(set(loops)) != len(loops):
            raise self.illegal(step, "a loop is named twice")
        wanted = iter(loops)
        self.loops = [next(wanted) if loop in loops else loop for loop in self.loops]
        self.has_steps = True

    def vectorize(self, axis: Any) -> None:
        step = f"vectorize({axis!r})"
        loop = self._unmarked(axis, step)
        if any(other.mark == "vectorize" for other in self.loops):
            raise self.illegal(step, "another loop is already vectorised")
        if len(loop.digits) != 1 or loop.digits[0].stride != 1:
            raise self.illegal(step, "the lanes must be neighbours: take the inner loop of a split")
        self._mark(loop, "vectorize")

    def unroll(self, axis: Any) -> None:
        loop = self._unmarked(axis, step := f"unroll({axis!r})")
        if not isinstance(loop.extent, int):
            raise self.illegal(step, f"the extent {loop.extent} is open: split the loop first")
        self._mark(loop, "unroll")

    def parallel(self, axis: Any) -> None:
        loop = self._unmarked(axis, step := f"parallel({axis!r})")
        if loop.is_reduction:
            raise self.illegal(step, "the steps of a reduction depend on one another")
        self._mark(loop, "parallel")

    def bind(self, axis: Any, thread: ThreadAxis) -> None:
        """Spreads a loop over a GPU's blocks or threads."""
        loop = self._unmarked(axis, step := f"bind({axis!r}, {thread!r})")
        if not isinstance(thread, ThreadAxis):
            raise self.illegal(step, "needs a te.thread_axis")
        if any(other.mark == thread.tag for other in self.loops):
            raise self.illegal(step, f"another loop is already bound to {thread.tag}")
        if thread.tag.startswith("block") and loop.is_reduction:
            raise self.illegal(step, "blocks cannot share a reduction")
        if thread.tag.startswith("thread") and not isinstance(loop.extent, int):
            raise self.illegal(step, f"the extent {loop.extent} is open: split the loop first")
        if isinstance(thread.extent, int) and thread.extent != loop.extent:
            raise self.illegal(step, f"the loop has {loop.extent} steps, not {thread.extent}")
        self._mark(loop, thread.tag)

    def compute_inline(self) -> None:
        """Substitutes the expression wherever the tensor is read."""
        self.require_computed("compute_inline()")
        self.is_inlined, self.host = True, None

    def compute_at(self, parent: Stage, scope: Any) -> None:
        """Computes, in each step of a loop of a later stage, just the part that it needs."""
        step = f"compute_at({parent!r}, {scope!r})"
        self.require_computed(step)
        if not isinstance(parent, Stage):
            raise self.illegal(step, "needs a stage, as in s[tensor]")
        is_own = self._stages.get(parent.op.origin) is parent
        read = (
            in_order([parent.op.origin], lambda op: self._stages[op].op.input_tensors)
            if is_own
            else []
        )
        if parent is self or self.op.origin not in read:
            raise self.illegal(step, f"{parent.op.name} does not read {self.op.name}")
        loop = parent.find(scope, step, asker=self)
        self.is_inlined, self.host, parent.has_steps = False, (parent, loop), True

    def compute_root(self) -> None:
        """Undoes ``compute_at`` and ``compute_inline``."""
        self.is_inlined, self.host = False, None

    def find(self, axis: Any, step: str, asker: Stage | None = None) -> Loop:
        self.require_computed(step)
        loop = self._roots.get(axis.key) if isinstance(axis, Axis) else axis
        if not any(loop is own for own in self.loops):
            reason = f"{axis!r} is not one of the loops of {self.op.name}, which are {self.loops}"
            raise (asker or self).illegal(step, reason)
        assert loop is not None
        return loop

    def require_computed(self, step: str) -> None:
        if not self.op.expressions:
            kind = "an input" if self.op.is_input else "a scan"
            raise self.illegal(step, f"{self.op.name} is {kind}, so it has no loops to schedule")

    def _unmarked(self, axis: Any, step: str) -> Loop:
        if (loop := self.find(axis, step)).mark:
            raise self.illegal(step, f"it comes after {loop.step}")
        return loop

    def _mark(self, loop: Loop, mark: str) -> None:
        loop.mark, self.has_steps = mark, True

    def _replace(self, old: Sequence[Loop], new: Sequence[Loop]) -> None:
        first = self.loops.index(old[0])
        self.loops = [*self.loops[:first], *new, *self.loops[first + len(old) :]]
        self.has_steps = True

    def __repr__(self) -> str:
        return f"s[{self.op.name}]"


def _loops_over(axes: Sequence[Axis]) -> dict[str, Loop]:
    return {
        axis.key: Loop(axis.name, (whole(Run((number,), (axis.extent,), axis.is_reduction)),))
        for number, axis in enumerate(axes)
    }


def _positive(size: Any) -> int | None:
    is_integer = hasattr(size, "__index__") and not isinstance(size, bool)
    return operator.index(size) if is_integer and size > 0 else None

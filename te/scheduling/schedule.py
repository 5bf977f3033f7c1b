"""A schedule: its stages in order, and the steps that add a stage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...errors import InvalidModelError
from ...lowering.outer_terms import outer_terms
from ..tensors import Operation, Tensor, in_order, require_tensors
from . import rewrites
from .loops import IllegalStepError
from .printing import as_loops
from .reduction import scheduled_reduction
from .steps import Stage

SCOPES = ("global", "local")


class Schedule:
    """``schedule[tensor]`` is the stage that computes it. It prints as loops."""

    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.outputs = list(outputs)
        self.stages: list[Stage] = []
        """Each before its readers."""
        self._by_origin: dict[Operation, Stage] = {}
        self.has_added_stages = False
        for op in in_order(outputs):
            self._insert(op, len(self.stages))

    def __getitem__(self, key: Tensor | Operation) -> Stage:
        op = key.op if isinstance(key, Tensor) else key
        if not isinstance(op, Operation) or op.origin not in self._by_origin:
            raise InvalidModelError(f"{key!r} is not part of the schedule of {self.outputs}")
        return self._by_origin[op.origin]

    def __str__(self) -> str:
        return as_loops(self.stages)

    def cache_read(self, tensor: Tensor, scope: str, readers: Any) -> Tensor:
        """A copy of ``tensor``, which ``readers`` then read in its place."""
        (tensor,) = require_tensors([tensor], "cache_read")
        step = f"cache_read({tensor.name}, {scope!r})"
        _require_scope(step, scope)
        stages = [self[x] for x in (readers if isinstance(readers, tuple | list) else [readers])]
        if not stages:
            raise IllegalStepError(f"s.{step}: needs a reader")
        for stage in stages:
            if not stage.op.expressions or tensor not in stage.op.input_tensors:
                raise IllegalStepError(f"s.{step}: no expression of {stage.op.name} reads it")
        cache = self._add(rewrites.copy_of(tensor, scope), stages, step, scope).outputs[0]
        for stage in stages:
            stage.op = rewrites.reading(stage.op, tensor, cache)
        return cache

    def cache_write(self, tensor: Any, scope: str) -> Any:
        """A tensor that is computed in the place of this one, whose stage then copies it."""
        tensors = require_tensors(tensor, "cache_write")
        step = f"cache_write({', '.join(x.name for x in tensors)}, {scope!r})"
        _require_scope(step, scope)
        if len(stages := {self[x] for x in tensors}) != 1:
            raise IllegalStepError(f"s.{step}: needs the tensors of one stage")
        (stage,) = stages
        stage.require_computed(step)
        if stage.has_steps:
            raise IllegalStepError(f"s.{step}: it must come before the steps on {stage!r}")
        cache, copy = rewrites.through_cache(stage.op, scope)
        self._add(cache, [stage], step, scope)
        stage.reduce_anew(copy)
        made = [cache.outputs[copy.outputs.index(x)] for x in tensors]
        return made[0] if isinstance(tensor, Tensor) else made

    def rfactor(self, tensor: Tensor, axis: Any, factor_axis: int = 0) -> Tensor:
        """A tensor of partial totals, with a new axis for one loop of the reduction.

        The stage of ``tensor`` then reduces over that axis alone.
        """
        stage, step = self[tensor], f"rfactor({axis!r})"
        loop, op = stage.find(axis, step), stage.op
        if not loop.is_reduction:
            raise stage.illegal(step, "needs a loop of the reduction")
        if marked := next((x for x in stage.loops if x.is_reduction and x.mark), None):
            raise stage.illegal(step, f"it comes after {marked.step}")
        if type(factor_axis) is not int or not -len(op.axis) - 1 <= factor_axis <= len(op.axis):
            raise stage.illegal(step, f"factor_axis must be from 0 to {len(op.axis)}")
        total = scheduled_reduction(op.expressions, op.reduce_axis)
        if total is None or total not in outer_terms(*op.expressions):
            raise stage.illegal(step, "needs a reduction of several terms, under no condition")
        others = [x for x in stage.loops if x.is_reduction and x is not loop]
        parts, joined = rewrites.factored(op, total, loop, others, factor_axis % (len(op.axis) + 1))
        self._add(parts, [stage], step, "global")
        stage.reduce_anew(joined)
        return parts.outputs[0]

    def _insert(self, op: Operation, place: int) -> Stage:
        self._by_origin[op] = stage = Stage(op, self._by_origin)
        self.stages.insert(place, stage)
        return stage

    def _add(self, op: Operation, readers: Sequence[Stage], step: str, scope: str) -> Operation:
        stage = self._insert(op, min(map(self.stages.index, readers)))
        stage.local_by, self.has_added_stages = step if scope == "local" else "", True
        return op


def _require_scope(step: str, scope: str) -> None:
    if scope not in SCOPES:
        reason = "stages that are scheduled by hand keep nothing in a GPU's shared memory: " * (
            scope == "shared"
        )
        raise IllegalStepError(f"s.{step}: {reason}the scope must be 'global' or 'local'")


def create_schedule(ops: Any) -> Schedule:
    """A schedule for ``tensor.op`` or a list of such, and for all that they read."""
    given = ops if isinstance(ops, tuple | list) else [ops]
    outputs = [x.op if isinstance(x, Tensor) else x for x in given]
    if not outputs or not all(isinstance(op, Operation) for op in outputs):
        raise InvalidModelError(
            f"create_schedule: expected tensor.op or a list of them, got {ops!r}"
        )
    return Schedule([op.origin for op in outputs])

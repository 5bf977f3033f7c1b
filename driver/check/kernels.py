"""Finds the first kernel that gives a wrong answer."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.accuracy import relative_error, tolerance
from ...core.shapes import concrete
from ...dialects import plan, te
from ...dialects.common.syntax import find_symbol, node_name
from ...dialects.entry import main_function
from ...dialects.interpreter import RULES, Interpreter, interpret_module
from ...dialects.nn.regions import yielded
from ...dialects.settings import target_of
from ...errors import LaminaError
from ...passes.nn.constness import ancestors
from ...runtime.kernel import KernelCode
from ...runtime.kernel_runner import KernelRunner
from ...runtime.signature import TensorSpec
from ..link.kernels import compile_kernels

Arrays = Sequence[np.ndarray]
Call = te.CallOp | plan.KernelWorkOp

_NAMED_NODES = 4


@dataclass(frozen=True)
class Trial:
    """The inputs on which a model went wrong."""

    feeds: Mapping[str, Any]
    fast_math: bool

    def agree(self, actual: np.ndarray, expected: np.ndarray) -> bool:
        return relative_error(actual, expected) <= tolerance(expected, fast_math=self.fast_math)

    def first_wrong_call(self, graph: ModuleOp, reference: ModuleOp) -> str | None:
        """Of a module that a graph pass made wrong, by what its nodes give in ``reference``.

        Layouts differ between the two, so elements are compared in sorted order. Right rewrites
        change intermediates too, as by moving a scale, so a kernel counts only if its result
        reaches an output with no right result in between.
        """
        first_results = dict(reversed(self._calls(graph)))
        by_node: dict[str | None, list[tuple[SSAValue, np.ndarray]]] = defaultdict(list)
        for call, arrays in first_results.items():
            results = [*zip(call.results, (np.sort(x, None) for x in arrays), strict=True)]
            for node in call.nodes:
                by_node[node] += results
        is_right: dict[SSAValue, bool] = {}

        def compare(op: Operation, arrays: Arrays) -> None:
            for value, actual in by_node.get(node_name(op), ()):
                for expected in arrays:
                    if (expected.size, expected.dtype) == (actual.size, actual.dtype):
                        right = is_right.get(value) or self.agree(actual, np.sort(expected, None))
                        is_right[value] = right

        def may_be_wrong(op: Operation) -> bool:
            return not all(is_right.get(value) for value in op.results)

        interpret_module(reference, self.feeds, watch=compare)
        main = main_function(graph)
        reaching = ancestors(yielded(main.body.block), may_be_wrong)
        suspects = {inner for op in reaching for inner in op.walk()}
        for op in main.walk():
            if (
                isinstance(op, te.CallOp)
                and op in suspects
                and False in map(is_right.get, op.results)
            ):
                return _describe(op)
        return None

    def first_wrong_launch(self, planned: ModuleOp, graph: ModuleOp) -> str | None:
        """Runs the plan with compiled kernels, and compares each with its call in ``graph``."""
        expected: dict[str, deque[Arrays]] = defaultdict(deque)
        for call, arrays in self._calls(graph):
            expected[_key(call)].append(arrays)
        codes, wrong = compile_kernels(planned).codes, list[Call]()

        def launch(run: Interpreter, op: plan.KernelWorkOp, *buffers: np.ndarray) -> Arrays:
            code = codes.get(op.callee.string_value())
            kernel = find_symbol(op, op.callee)
            if code is None or plan.is_loop_kernel(kernel) or plan.tied_results(kernel):
                return RULES[plan.KernelWorkOp](run, op, *buffers)
            results = _run_alone(op, code, buffers[: len(op.inputs)], run.symbols)
            waiting = expected[_key(op)]
            pairs = zip(results, waiting.popleft() if waiting else (), strict=False)
            if not all(self.agree(a.reshape(-1), b.reshape(-1)) for a, b in pairs):
                wrong.append(op)
            for buffer, result in zip(buffers[len(op.inputs) :], results, strict=True):
                buffer[...] = result
            return []

        with suppress(LaminaError):  # A wrong kernel may give a later one a bad index.
            interpret_module(planned, self.feeds, rules={plan.KernelWorkOp: launch})
        return _describe(wrong[0]) if wrong else None

    def _calls(self, graph: ModuleOp) -> list[tuple[te.CallOp, Arrays]]:
        calls: list[tuple[te.CallOp, Arrays]] = []

        def note(op: Operation, arrays: Arrays) -> None:
            if isinstance(op, te.CallOp):
                calls.append((op, arrays))

        with suppress(LaminaError):
            interpret_module(graph, self.feeds, watch=note)
        return calls


def _run_alone(
    op: plan.KernelWorkOp, code: KernelCode, inputs: Arrays, symbols: Mapping[str, int]
) -> Arrays:
    name, layouts = op.callee.string_value(), map(plan.layout_of, op.outputs)
    specs = [TensorSpec(name, concrete(shape, symbols), dtype) for shape, dtype in layouts]
    arrays = [np.array(x, order="C") for x in inputs]
    return KernelRunner(target_of(op), symbols).outputs(name, code, arrays, specs)


def _key(op: Call) -> str:
    return f"{op.callee}{op.nodes}"


def _describe(op: Call) -> str:
    names = [f"'{node}'" for node in op.nodes[:_NAMED_NODES]]
    more = f" and {len(op.nodes) - len(names)} more" if len(op.nodes) > len(names) else ""
    return f"{op.callee}, which computes {', '.join(names)}{more}" if names else str(op.callee)

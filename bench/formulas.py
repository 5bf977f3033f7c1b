"""Times formulas beside the same operations from ONNX, and their gradients beside them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import graphs
import lamina
import numpy as np
import onnx
from console import add_turns, names_parser, print_header, print_row
from engines import median_seconds
from lamina import te
from lamina.core.accuracy import relative_error

HEADER = [
    "Operation",
    "ONNX, ms",
    "Formula, ms",
    "Speed vs ONNX",
    "Gradients, ms",
    "Gradients / formula",
    "Error",
]


@dataclass(frozen=True)
class Case:
    inputs: list[te.Tensor]
    output: te.Tensor
    nodes: str
    """The same in ONNX, on inputs of the same names."""

    def model(self) -> onnx.ModelProto:
        return graphs.graph({x.name: x.shape for x in self.inputs}, self.nodes)


def matmul(size: int) -> Case:
    a, b = (te.placeholder((size, size), name=name) for name in "ab")
    k = te.reduce_axis((0, size))
    c = te.compute((size, size), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k))
    return Case([a, b], c, "y = MatMul(a, b)")


def convolution(batch: int, channels: int, side: int, stride: int) -> Case:
    """3x3 and channels first, with a border of zeros."""
    x = te.placeholder((batch, channels, side, side), name="x")
    w = te.placeholder((channels * stride, channels, 3, 3), name="w")
    c, r, s = (te.reduce_axis((0, extent)) for extent in (channels, 3, 3))

    def bordered(n: te.Expr, c: te.Expr, i: te.Expr, j: te.Expr) -> te.Expr:
        return te.if_then_else(te.all(i > 0, i <= side, j > 0, j <= side), x[n, c, i - 1, j - 1], 0)

    padded = te.compute((batch, channels, side + 2, side + 2), bordered)
    y = te.compute(
        (batch, channels * stride, side // stride, side // stride),
        lambda n, o, i, j: te.sum(
            padded[n, c, i * stride + r, j * stride + s] * w[o, c, r, s], axis=[c, r, s]
        ),
    )
    return Case([x, w], y, f"y = Conv<pads = [1, 1, 1, 1], strides = [{stride}, {stride}]>(x, w)")


CASES = {
    "matmul-1024": partial(matmul, 1024),
    "conv-1x64x56": partial(convolution, 1, 64, 56, 1),
    "conv-8x128x28": partial(convolution, 8, 128, 28, 1),
    "conv-1x64x56-stride2": partial(convolution, 1, 64, 56, 2),
    "conv-8x64x56-stride2": partial(convolution, 8, 64, 56, 2),
}


def kernel_call(
    inputs: Sequence[te.Tensor], outputs: Sequence[te.Tensor], arrays: Sequence[np.ndarray]
) -> tuple[Callable[[], None], list[np.ndarray]]:
    schedule = te.create_schedule([x.op for x in outputs])
    kernel = lamina.build(schedule, [*inputs, *outputs], polyhedral=True)
    results = [np.empty(x.shape, x.dtype) for x in outputs]
    return partial(kernel, *arrays, *results), results


def row(name: str, case: Case, rounds: int, seconds: float) -> list[str]:
    random, head = np.random.default_rng(1), te.placeholder(case.output.shape, name="head")
    *arrays, seed = (random.standard_normal(x.shape, np.float32) for x in (*case.inputs, head))
    gradients = lamina.differentiate(case.output, case.inputs, head).result
    forward, results = kernel_call(case.inputs, [case.output], arrays)
    backward, _ = kernel_call([*case.inputs, head], gradients, [*arrays, seed])
    imported = partial(lamina.compile(case.model()), *arrays)
    calls = imported, forward, backward
    turns = [[median_seconds(call, seconds) for call in calls] for _ in range(rounds)]
    theirs, ours, backwards = (f"{median(x) * 1e3:.3g}" for x in zip(*turns, strict=True))
    return [
        name,
        theirs,
        ours,
        f"{median(a / b for a, b, _ in turns):.2f}",
        backwards,
        f"{median(c / b for _, b, c in turns):.2f}",
        f"{relative_error(results[0], imported()):.0e}",
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = names_parser(__doc__, CASES, CASES)
    add_turns(parser, rounds=7, seconds=0.2)
    arguments = parser.parse_args(argv)
    print_header(HEADER)
    for name in arguments.names:
        print_row(row(name, CASES[name](), arguments.rounds, arguments.seconds))


if __name__ == "__main__":
    main()

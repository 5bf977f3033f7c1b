"""A function for each gradient rule and each of its branches, with its operands' shapes."""

import numpy as np
from gradient_checks import H, N, W
from lamina.core.dtypes import BOOL, I64
from lamina.dialects import nn
from lamina.dialects.common.scalar import FUNCTIONS
from lamina.dialects.nn import tracing
from lamina.dialects.nn.sequential import update_slice
from xdsl.dialects.builtin import FloatAttr, f64

CASES = {}


def case(name, function, *shapes):
    assert name not in CASES
    CASES[name] = function, shapes


def integers(like, values):
    return like.graph.constant(np.array(values, I64))


def scalar_function(name):
    def function(x, *others):
        return (x * x + 0.5 if name in ("sqrt", "log", "pow") else x).apply(name, *others)

    return function


for name in [*(name for name, f in FUNCTIONS.items() if f.partials), "floor", "ceil", "round"]:
    case(name, scalar_function(name), *[(3, 5)] * FUNCTIONS[name].arity)
case("negative-base", lambda x: x.apply("pow", 4), (7,))
case("select", lambda a, b: (a < b).select(a * b, b), (3, 5), (3, 5))
case("cast", lambda x: x.astype(I64).astype(x.dtype) * x, (7,))
case("unused", lambda a, b: a * a, (3,), (5,))
case("identity", lambda x: x, (3,))

case("matmul", lambda a, b: a @ b, (3, 5), (5, 7))
case("matmul-batched", lambda a, b: a @ b, (2, 1, N, 5), (3, 5, H))
case("matmul-square", lambda a: a @ a, (3, 3))
for kind in ("add", "mul", "max", "min"):
    case(f"reduce-{kind}", lambda x, kind=kind: x.reduce(kind, [0, 2]), (2, 5, 3))
    case(f"reduce-{kind}-open", lambda x, kind=kind: x.reduce(kind, [0]), (N, H))
    for label, shape in {"": (3, 5, 2), "-open": (2, N)}.items():
        case(
            f"scan-{kind}{label}",
            lambda x, kind=kind: x.emit(nn.ScanOp, x.shape, kind=kind, axis=1),
            shape,
        )
case("softmax", lambda x: x.emit(nn.SoftmaxOp, x.shape, axis=1), (N, 5, 2))
case(
    "layer-norm",
    lambda x: x.emit(nn.LayerNormOp, x.shape, axes=[0, 2], epsilon=FloatAttr(0.01, f64)) * x,
    (N, 5, 2),
)
for form in ("none", "tanh"):
    case(f"gelu-{form}", lambda x, form=form: x.emit(nn.GeluOp, x.shape, approximate=form), (9,))

case("reshape", lambda x: x.reshape((5, 2 * N)), (N, 10))
case("transpose", lambda x: x.transpose([2, 0, 1]), (2, 3, 5))
case("broadcast", lambda x: x.broadcast_to((2, N, N, 1, 5), [1, 2, 4]), (N, 1, 5))
case("slice", lambda x: x.slice([1, 6, 0], [2, 3, 1], [3, -2, 4]), (5, 8, 3))
case("slice-open", lambda x: x.slice([H - 1, 1], [H, W // 2], [-1, 2]), (H, W))
case("pad", lambda x, fill: x.pad([1, N], [2, 0], fill), (N, H), ())
case("concat", lambda a, b: a.graph.concat([a, b, a], 1), (2, N), (2, 5))
case("pack", lambda x: x.emit(nn.PackOp, (2, 3, 4)), (3, 7))
case("unpack", lambda x: x.emit(nn.UnpackOp, (3, 7)), (2, 3, 4))
case("gather", lambda x: x.gather(0, integers(x, [[1, -1, 1], [0, 4, 1]])), (5, N))
case(
    "gather-pairs",
    lambda x: x.gather(1, integers(x, [1, -1, 1, 0]), integers(x, [2, 0, -3, 4])),
    (2, N, 5, 3),
)


def scatter(kind):
    def function(x, updates):
        targets = integers(x, [[1, 1, -1, 3, 1], [0, 4, 2, 2, 3]])
        return x.graph.emit(nn.ScatterOp, [x, targets, updates], x.shape, x.dtype, kind=kind)

    return function


for kind in ("replace", "add", "mul", "max", "min"):
    case(f"scatter-{kind}", scatter(kind), (2, 4, 3), (2, 5, 3))
case("update-slice", lambda x, y: update_slice(x, y, integers(x, [1, 9])), (4, 5), (2, 3))


def conv(strides, dilations, low=None, high=None):
    def function(x, weight):
        return (x.pad([0, *low, 0], [0, *high, 0]) if low else x).conv(weight, strides, dilations)

    return function


case("conv", conv([1, 1], [1, 1], [1, 1], [1, 1]), (2, 5, 7, 3), (3, 3, 3, 4))
case("conv-strided", conv([2, 3], [1, 1], [1, 0], [1, 2]), (2, 8, 7, 3), (3, 2, 3, 5))
case("conv-skipping", conv([2, 2], [1, 1]), (2, 6, 5, 3), (1, 1, 3, 4))
case("conv-dilated", conv([2, 3], [2, 2], [4, 1], [0, 3]), (1, 7, 9, 2), (2, 4, 2, 3))
case("conv-overpadded", conv([1], [1], [4], [3]), (2, 5, 3), (2, 3, 4))
case("conv-grouped", conv([2, 1], [1, 2], [1, 1], [0, 1]), (2, 6, 5, 6), (3, 2, 2, 9))
case("conv-grouped-open", conv([1], [2]), (N, 6, 4), (2, 2, 6))
case("conv-depthwise", conv([1, 2], [1, 1], [1, 1], [1, 1]), (N, 5, 6, 3), (3, 3, 1, 3))
case("conv-3d", conv([1, 2, 1], [2, 1, 1]), (2, 4, 5, 3, 2), (2, 2, 3, 2, 3))
case("conv-open", conv([2, 1], [1, 1], [1, 1], [1, 1]), (N, H, W, 2), (3, 3, 2, 3))
case("conv-open-padding", conv([2], [1], [N], [1]), (N, H, 2), (3, 2, 3))
case(
    "conv-learnt-fill",
    lambda x, w, c: x.pad([0, 1, 0], [0, 1, 0], c).conv(w, [1], [1]),
    (2, 5, 3),
    (3, 3, 2),
    (),
)


def pool(kind, window, strides, dilations, fill=0):
    return lambda x: x.pad([0, 1, 0, 0], [0, 1, 1, 0], fill).pool(kind, window, strides, dilations)


for kind, fill in {"add": 0, "mul": 1, "max": -9, "min": 9}.items():
    case(f"pool-{kind}", pool(kind, [3, 2], [2, 3], [1, 2], fill), (2, 7, 8, 3))
    case(f"pool-{kind}-open", pool(kind, [2, 3], [2, 1], [1, 1], fill), (N, H, W, 2))
case("pool-large", pool("max", [6, 5], [2, 1], [1, 1], -9), (2, 7, 6, 3))


def recurrence(backward):
    def function(start, rows, weight):
        graph, counter = start.graph, integers(start, 1)

        def step(h, count, row):
            h = (h @ weight + row * count.astype(h.dtype) + start).apply("tanh")
            return [h, count + 1, h * row, count]

        body = tracing.trace_step(graph, step, [start, counter], [rows])
        last, _, every, _ = tracing.loop(
            graph, body, rows.shape[0], [start, counter], [rows], backward=backward
        )
        return last, every

    return function


def swapping(a, b):
    """Only one state is used after the loop, and the other reaches it a step later."""
    body = tracing.trace_step(a.graph, lambda a, b: [b, (a * b).apply("sin")], [a, b])
    return tracing.loop(a.graph, body, 3, [a, b])[0]


def until_large(x, rate):
    initial = [x.graph.full((), True, BOOL), x * x + 1]

    def step(_, y):
        y = y * 1.5 + (y * rate).apply("sin") * 0.1
        return [y.reduce("add", [0]) < 20, y]

    body = tracing.trace_step(x.graph, step, initial)
    return tracing.loop(x.graph, body, None, initial, conditional=True)[1]


def breaking(steps):
    def function(x, rows):
        initial = [integers(x, 0) < steps, integers(x, 0), x]

        def step(_, count, y, row):
            return [count + 1 < steps, count + 1, (y * row).apply("sin") + y]

        body = tracing.trace_step(x.graph, step, initial, [rows])
        return tracing.loop(x.graph, body, 4, initial, [rows], backward=True, conditional=True)[2]

    return function


def branching(sign):
    def function(a, b):
        then = tracing.trace(a.graph, lambda: [a * b, a])
        otherwise = tracing.trace(a.graph, lambda: [b.apply("sin"), b])
        return tracing.choose((a * a).reduce("add", [0]) * sign > 0, then, otherwise)

    return function


def nested(x, rows):
    def step(y, row):
        return [branching(1)(swapping(y, row), x)[0]]

    return tracing.loop(x.graph, tracing.trace_step(x.graph, step, [x], [rows]), 2, [x], [rows])


case("loop", recurrence(False), (2, 3), (4, 2, 3), (3, 3))
case("loop-backward-open", recurrence(True), (2, 3), (N, 2, 3), (3, 3))
case("loop-swapping", swapping, (3,), (3,))
case("loop-same-operand", lambda x: swapping(x, x), (3,))
case("loop-until", until_large, (3,), (3,))
for steps in (0, 2, 9):
    case(f"loop-breaking-{steps}", breaking(steps), (3,), (4, 3))
case("if-then", branching(1), (3,), (3,))
case("if-else", branching(-1), (3,), (3,))
case("nested", nested, (3,), (2, 3))

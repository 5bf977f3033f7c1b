"""Functions in upstream's syntax, each with what NumPy makes of it."""

import re
import shutil

import numpy as np
import pytest

windows = np.lib.stride_tricks.sliding_window_view


def function(signature, body):
    """``T3x4`` is short for ``tensor<3x4xf32>``, and ``zeros T`` for such a tensor."""
    returned = signature.partition("->")[2].strip().strip("()")
    body = re.sub(r"= zeros (\S+)", r"= arith.constant dense<0.0> : \1", body)
    results = "%r" if "," not in returned else "%r#0, %r#1"
    text = f"func.func @main{signature} {{\n{body}\n  return {results} : {returned}\n}}\n"
    return re.sub(r"\bT([\d?x]*)\b(?![a-z])|\bT([\d?x]*\?)", _tensor, text)


def _tensor(match):
    sizes = match[1] or match[2]
    return f"tensor<{sizes}xf32>" if sizes else "tensor<f32>"


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def inserted(x, y):
    y = y.copy()
    y[1:4:2, 2:5] = x[2, 0:2, 1:6:2]
    return y


CASES = {
    "matmul onto its output": (
        function(
            "(%a: T3x5, %b: T5x7, %c: T3x7) -> T3x7",
            "%r = linalg.matmul ins(%a, %b : T3x5, T5x7) outs(%c : T3x7) -> T3x7",
        ),
        lambda a, b, c: a @ b + c,
    ),
    "matmul with its own maps": (
        function(
            "(%a: T3x5, %b: T7x5) -> T3x7",
            """%z = zeros T3x7
            %r = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
              affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
              ins(%a, %b : T3x5, T7x5) outs(%z : T3x7) -> T3x7""",
        ),
        lambda a, b: a @ b.T,
    ),
    "open batch": (
        function(
            "(%a: T?x3x5, %b: T?x5x2) -> T?x3x2",
            """%c0 = arith.constant 0 : index
            %zero = arith.constant 0.0 : f32
            %n = tensor.dim %a, %c0 : T?x3x5
            %e = tensor.empty(%n) : T?x3x2
            %z = linalg.fill ins(%zero : f32) outs(%e : T?x3x2) -> T?x3x2
            %r = linalg.batch_matmul ins(%a, %b : T?x3x5, T?x5x2) outs(%z : T?x3x2) -> T?x3x2""",
        ),
        lambda a, b: a @ b,
    ),
    "padded strided convolution": (
        function(
            "(%x: T2x3x8x9, %w: T5x3x3x2) -> T2x5x4x7",
            """%half = arith.constant 0.5 : f32
            %p = tensor.pad %x low[0, 0, 1, 0] high[0, 0, 0, 0] {
            ^bb0(%i: index, %j: index, %k: index, %l: index):
              tensor.yield %half : f32
            } : T2x3x8x9 to T2x3x9x9
            %z = zeros T2x5x4x7
            %r = linalg.conv_2d_nchw_fchw {dilations = dense<[1, 2]> : vector<2xi64>,
              strides = dense<[2, 1]> : vector<2xi64>}
              ins(%p, %w : T2x3x9x9, T5x3x3x2) outs(%z : T2x5x4x7) -> T2x5x4x7""",
        ),
        lambda x, w: np.einsum(
            "nchwij,fcij->nfhw",
            windows(
                np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 0)], constant_values=0.5), (3, 3), (2, 3)
            )[:, :, ::2, :, :, ::2],
            w,
        ),
    ),
    "depthwise convolution": (
        function(
            "(%x: T1x6x5x3, %w: T3x2x3) -> T1x4x4x3",
            """%z = zeros T1x4x4x3
            %r = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %w : T1x6x5x3, T3x2x3)
              outs(%z : T1x4x4x3) -> T1x4x4x3""",
        ),
        lambda x, w: np.einsum("nhwcij,ijc->nhwc", windows(x, (3, 2), (1, 2)), w),
    ),
    "max pool from minus infinity": (
        function(
            "(%x: T1x7x5x3) -> T1x3x2x3",
            """%window = tensor.empty() : T3x2
            %low = arith.constant dense<0xFF800000> : T1x3x2x3
            %r = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
              ins(%x, %window : T1x7x5x3, T3x2) outs(%low : T1x3x2x3) -> T1x3x2x3""",
        ),
        lambda x: windows(x, (3, 2), (1, 2))[:, ::2, ::2].max((4, 5)),
    ),
    "transpose, broadcast and named functions": (
        function(
            "(%x: T2x3x5, %y: T5) -> T3x5x2",
            """%e = tensor.empty() : T3x5x2
            %t = linalg.transpose ins(%x : T2x3x5) outs(%e : T3x5x2) permutation = [1, 2, 0]
            %b = linalg.broadcast ins(%y : T5) outs(%e : T3x5x2) dimensions = [0, 2]
            %m = linalg.max ins(%t, %b : T3x5x2, T3x5x2) outs(%e : T3x5x2) -> T3x5x2
            %s = linalg.elementwise kind=#linalg.elementwise_kind<sub>
              ins(%m, %t : T3x5x2, T3x5x2) outs(%e : T3x5x2) -> T3x5x2
            %d = linalg.map { arith.mulf } ins(%s, %b : T3x5x2, T3x5x2) outs(%e : T3x5x2)
            %r = math.tanh %d : T3x5x2""",
        ),
        lambda x, y: np.tanh((np.maximum(t := x.transpose(1, 2, 0), y[:, None]) - t) * y[:, None]),
    ),
    "reductions": (
        function(
            "(%x: T2x3x5, %start: T3) -> T3",
            """%s = linalg.reduce { arith.maxnumf } ins(%x : T2x3x5) outs(%start : T3)
              dimensions = [0, 2]
            %r = linalg.reduce ins(%x : T2x3x5) outs(%s : T3) dimensions = [0, 2]
              (%in: f32, %total: f32) {
                %square = arith.mulf %in, %in : f32
                %next = arith.addf %square, %total : f32
                linalg.yield %next : f32
              }""",
        ),
        lambda x, start: np.maximum(x.max((0, 2)), start) + (x * x).sum((0, 2)),
    ),
    "softmax": (
        function(
            "(%x: T2x3x5) -> T2x3x5",
            "%r = linalg.softmax dimension(1) ins(%x : T2x3x5) outs(%x : T2x3x5) -> T2x3x5",
        ),
        softmax,
    ),
    "generic with positions and two results": (
        function(
            "(%x: T3x5, %table: T7) -> (T3x5, T5x3)",
            """%e = tensor.empty() : T3x5
            %f = tensor.empty() : T5x3
            %low = arith.constant 0xFF800000 : f32
            %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>,
              affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>],
              iterator_types = ["parallel", "parallel"]} ins(%x : T3x5) outs(%e, %f : T3x5, T5x3) {
            ^bb0(%in: f32, %a: f32, %b: f32):
              %i = linalg.index 0 : index
              %j = linalg.index 1 : index
              %k = affine.apply affine_map<(i, j) -> (i + j)>(%i, %j)
              %picked = tensor.extract %table[%k] : T7
              %is_later = arith.cmpi ugt, %j, %i : index
              %masked = arith.select %is_later, %low, %in : f32
              linalg.yield %masked, %picked : f32, f32
            } -> (T3x5, T5x3)""",
        ),
        lambda x, table: (
            np.where(np.tri(3, 5, dtype=bool), x, -np.inf),
            table[np.add.outer(range(5), range(3))],
        ),
    ),
    "reshapes and concatenation": (
        function(
            "(%x: T2x6, %y: T3) -> T15",
            """%e = tensor.expand_shape %x [[0], [1, 2]] output_shape [2, 2, 3] : T2x6 into T2x2x3
            %c = tensor.collapse_shape %e [[0, 1, 2]] : T2x2x3 into T12
            %r = tensor.concat dim(0) %c, %y : (T12, T3) -> T15""",
        ),
        lambda x, y: np.concatenate([x.reshape(-1), y]),
    ),
    "slices": (
        function(
            "(%x: T3x4x7, %y: T5x6) -> T5x6",
            """%s = tensor.extract_slice %x[2, 0, 1] [1, 2, 3] [1, 1, 2] : T3x4x7 to T2x3
            %r = tensor.insert_slice %s into %y[1, 2] [2, 3] [2, 1] : T2x3 into T5x6""",
        ),
        inserted,
    ),
    "a call, and a resource": (
        function("(%x: T2) -> T2", "%r = func.call @scale(%x) : (T2) -> T2")
        + """func.func private @scale(%x: tensor<2xf32>) -> tensor<2xf32> {
          %w = arith.constant dense_resource<w> : tensor<2xf32>
          %r = arith.mulf %x, %w : tensor<2xf32>
          return %r : tensor<2xf32>
        }
        {-# dialect_resources: {builtin: {w: "0x0400000000000040000040C0"}} #-}""",
        lambda x: x * [2, -3],
    ),
}


def upstream_tool(name):
    if not (path := shutil.which(name)):
        pytest.skip(f"needs upstream's {name}")
    return path

"""Schedules that were written as text give the interpreter's values."""

import lamina
import numpy as np
import pytest

LAYER = """
te.kernel @layer(%x: tensor<7x12xf32>, %w: tensor<12x10xf32>) {
  %t = te.stage nest #te.nest<axes [[0], [1]] tile [1, 1] loops [[0, 1], [1, 1]] at [1, DEPTH]> {
    %a = te.load %x[i0, i1] : f32
    %b = nn.neg %a : f32
    te.yield %b
  } : tensor<7x12xf32>
  %y = te.stage nest #te.nest<axes [[0], [1]] tile [2, 4] loops [[1, 1], [0, 1]] lanes 4 FIELDS> {
    %sum = te.reduce kind "add" axes [r0] extents [12] {
      %a = te.load %t[i0, r0] : f32
      %b = te.load %w[r0, i1] : f32
      %p = nn.mul %a, %b : f32
      te.yield %p
    } : f32
    %size = nn.abs %sum : f32
    te.yield %size
  } : tensor<7x10xf32>
  te.yield %y
}
func.func @main(%x: tensor<7x12xf32>, %w: tensor<12x10xf32>) -> tensor<7x10xf32> {
  %y = te.call @layer(%x, %w) : tensor<7x10xf32>
  func.return %y : tensor<7x10xf32>
}
"""
X, W = (np.arange(np.prod(s), dtype="f").reshape(s) % 7 - 3 for s in ((7, 12), (12, 10)))


def layer(fields, depth):
    return lamina.compile(LAYER.replace("FIELDS", fields).replace("DEPTH", str(depth)))


@pytest.mark.parametrize(
    ("fields", "depth"),
    [("split 3", 1), ("split 3", 2), ("split 12", 2), ("hoisted [0] unrolled [2]", 3)],
)
def test_a_sum_in_parts(fields, depth):
    np.testing.assert_array_equal(layer(fields, depth)(X, W), abs(X @ W))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("hoisted [0, 1]", "cannot hoist 2 loops of a reduction of 1"),
        ("unroll 100 unrolled [0, 1]", "unrolled loops make over 1024 copies"),
    ],
)
def test_a_nest_that_does_not_suit_is_refused(fields, message):
    with pytest.raises(lamina.InvalidModelError, match=message):
        layer(fields, 0)

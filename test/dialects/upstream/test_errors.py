"""Ill-formed text gets a message with its place."""

import pytest
from lamina import InvalidModelError
from lamina.dialects.text import parse_module

FUNCTION = """func.func @f(%m: memref<4x8xf32>, %t: tensor<4x8xf32>, %v: vector<4xf32>,
    %n: index, %x: f32, %c: i1) {{
{}
  return
}}"""
M, T = "memref<4x8xf32>", "tensor<4x8xf32>"

CASES = [
    (f"affine.load %m[%n] : {M}", "needs 2 subscripts, got 1"),
    (f"memref.store %x, %m[%n] : {M}", "needs 2 subscripts, got 1"),
    (f"tensor.extract %t[] : {T}", "needs 2 subscripts, got 0"),
    (f"affine.load %m[%x, 0] : {M}", "used with type index"),
    (f"affine.load %m[%n * %n, 0] : {M}", "not affine"),
    (f"affine.load %m[%n mod 0, 0] : {M}", "needs a positive divisor"),
    ("affine.max affine_map<(i)[n] -> (i)>(%n)", "has 1 symbols, got 0"),
    ("affine.for %i = 0 to 4 step 0 {}", "the step must be positive"),
    ("affine.for %i = 0 to 4 iter_args(%s = %x) -> f32 {}", "affine.yield must be (f32), got ()"),
    ("affine.if affine_set<() : (0 == 0)>() -> f32 { affine.yield %x : f32 }", "needs an else"),
    ("affine.parallel (%i, %j) = (0) to (4) {}", "expected 2 lower bounds, got 1"),
    ('affine.parallel (%i) = (0) to (4) reduce ("addi") -> f32 { affine.yield %x : f32 }', "addi"),
    ("scf.if %c { scf.yield %x : f32 }", "scf.yield must be (), got (f32)"),
    ("scf.while : () -> f32 { scf.condition(%c) } do { scf.yield }", "must be (i1, f32)"),
    ("scf.execute_region -> f32 { scf.yield }", "scf.yield must be (f32), got ()"),
    ("scf.forall (%i) = (0) to (4) step (0) {}", "each step must be positive"),
    ("cf.br ^next(%x : f32) ^next(%i: index):", "a branch must be (index), got (f32)"),
    ("arith.negf %x : f32 ^next:", "it ends a block, but is not a terminator"),
    ("arith.extf %v : vector<4xf32> to f64", "differ in shape"),
    ("arith.extf %x : f32 to f16", "a float to a wider one, not f32 to f16"),
    ("arith.cmpf lt, %x, %x : f32", "unknown keyword 'lt'; did you mean"),
    ("memref.get_global @g : memref<f32>", "there is no memref.global @g"),
    (f"memref.cast %m : {M} to memref<8x?xf32>", "differ in shape"),
    (
        f"memref.subview %m[1, 0] [2, 8] [1, 1] : {M} to memref<2x8xf32>",
        "strided<[8, 1], offset: 8>",
    ),
    (
        f"memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [2] "
        f": {M} to memref<4xf32>",
        "the layout is strided<[2], offset: 0>",
    ),
    (f"tensor.extract_slice %t[0, 0] [1, 4] [1, 1] : {T} to tensor<8xf32>", "sizes, [1, 4]"),
    (f"tensor.collapse_shape %t [[0, 1]] : {T} into tensor<30xf32>", "does not collapse to"),
    ("tensor.empty() : tensor<?xf32>", "needs 1 dynamic sizes, got 0"),
    ("vector.extract %v[4] : f32 from vector<4xf32>", "index 4 is out of range for an axis of 4"),
    ("vector.reduction <maxsi>, %v : vector<4xf32> into f32", "maxsi does not apply to f32"),
    (f"linalg.matmul ins(%t : {T}) outs(%t : {T})", "it takes 2 inputs and one output"),
    (f"linalg.matmul ins(%t, %t : {T}, {T}) outs(%t : {T})", "to be 8, but found 4"),
    (f"linalg.transpose ins(%t : {T}) outs(%t : {T}) permutation = [0, 0]", "does not permute"),
    ("linalg.index 0 : index", "it must stand directly in"),
    ("arith.adf %x, %x : f32", "unknown operation 'arith.adf'; did you mean 'arith.addf'?"),
    ('"scf.yeild"() : () -> ()', "did you mean 'scf.yield'?"),
    ("afine.for %i = 0 to 4 {}", "did you mean 'affine.for'?"),
    ("retrun", "did you mean 'func.return'?"),
]


@pytest.mark.parametrize(("line", "message"), CASES)
def test_the_message_has_the_line_and_the_rule(line, message):
    with pytest.raises(InvalidModelError) as caught:
        parse_module(FUNCTION.format(line), "m.mlir")
    assert str(caught.value).startswith("m.mlir:3:")
    assert message in str(caught.value).partition("\n")[0]

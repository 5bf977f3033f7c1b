"""How programs in upstream's dialects are called, and how they fail."""

import re

import lamina
import numpy as np
import pytest
from lamina.errors import InputError, UnsupportedError
from random_nests import random_nest

M = "memref<?xf32>"
DOUBLE = f"""func.func @main(%x: {M}, %y: {M}, %n: index) {{
  affine.for %i = 0 to %n {{
    %a = affine.load %x[%i] : {M}
    %b = arith.addf %a, %a : f32
    affine.store %b, %y[%i] : {M} }}
  return }}"""


def test_a_memref_is_written_in_place_even_with_strides():
    x, y = np.float32([1, 2, 3]), np.zeros(6, np.float32)
    x.flags.writeable = False
    assert lamina.interpret(DOUBLE, {"x": x, "y": y[::2], "n": 2}) == []
    assert y.tolist() == [2, 0, 4, 0, 0, 0]


@pytest.mark.parametrize("y", [lambda x: x, lambda x: x.astype(float), lambda x: x.tolist()])
def test_a_write_that_would_be_lost_is_refused(y):
    x = np.ones(3, np.float32)
    with pytest.raises(InputError, match=r":5:5: affine\.store: cannot write"):
        lamina.interpret(DOUBLE, {"x": x, "y": y(x), "n": 3})


@pytest.mark.parametrize(
    ("line", "n", "message"),
    [
        (f"%r = memref.load %x[%n] : {M}", 8, "index 8 is out of range for an axis of 8"),
        (f"%r = memref.load %x[%n] : {M}", -1, "index -1 is out of range for an axis of 8"),
        (f"%r = vector.load %x[%n] : {M}, vector<4xf32>", 6, "index 8 is out of range"),
        (
            f"%r = memref.subview %x[0] [%n] [2] : {M} to memref<?xf32, strided<[2]>>",
            5,
            "index 8 is out of range",
        ),
        (f"%r = memref.alloc(%n) : {M}", -2, r"a size must not be negative, got \[-2\]"),
        (f"%r = memref.cast %x : {M} to memref<4xf32>", 0, r"shape \[8\] does not fit"),
        (
            f"memref.copy %x, %short : {M} to {M}",
            0,
            r"the shapes must be equal, got \[8\] and \[2\]",
        ),
        ("scf.for %i = %n to %n step %n {}", 0, "the step must be positive, got 0"),
        ('cf.assert %no, "a {brace}"', 0, "a {brace}"),
        (f"linalg.copy ins(%x : {M}) outs(%short : {M})", 0, "the operands must agree"),
        (
            f"func.call @main(%x, %short, %n, %no) : ({M}, {M}, index, i1) -> ()",
            0,
            "calls nest more than 10,000 deep",
        ),
    ],
)
def test_an_error_gives_its_line(line, n, message):
    text = f"func.func @main(%x: {M}, %short: {M}, %n: index, %no: i1) {{\n{line}\nreturn }}"
    feeds = {"x": np.zeros(8, "f"), "short": np.zeros(2, "f"), "n": n, "no": False}
    name = re.search(r"\w+\.\w+", line)[0]
    with pytest.raises(InputError, match=rf"^<text>:2:\d+: {name}: {message}"):
        lamina.interpret(text, feeds)


def test_an_odd_width_is_refused_by_name():
    with pytest.raises(UnsupportedError, match=r":2:\d+: arith.constant: .*i7"):
        lamina.interpret("func.func @main() {\n%x = arith.constant 1 : i7\nreturn }", {})


def test_fresh_memory_is_nan():
    text = """func.func @main() -> memref<2xf32> {
      %x = memref.alloc() : memref<2xf32>
      return %x : memref<2xf32> }"""
    assert np.isnan(lamina.interpret(text, {})).all()


def test_loops_nest_deeper_than_python_allows():
    heads = "".join(f"affine.for %i{n} = 0 to {1 + (n % 10 == 0)} {{\n" for n in range(30))
    text = f"""func.func @main(%x: memref<i32>, %one: i32) {{ {heads}
      %old = memref.atomic_rmw addi %one, %x[] : (i32, memref<i32>) -> i32
      {"}" * 30} return }}"""
    lamina.interpret(text, {"x": (x := np.zeros((), np.int32)), "one": 1})
    assert x == 8


@pytest.mark.parametrize("rows", [2, 40], ids=["by scalars", "by arrays"])
def test_linalg_mixes_with_nn_and_sums_in_order(rows):
    a, b, c = f"tensor<{rows}x50xf32>", "tensor<50x1xf32>", f"tensor<{rows}x1xf32>"
    text = f"""func.func @main(%a: {a}, %b: {b}, %c: {c}, %n: index) -> {c} {{
      %r = affine.for %i = 0 to %n iter_args(%total = %c) -> {c} {{
        %square = nn.mul %b, %b : {b}
        %next = linalg.matmul ins(%a, %square : {a}, {b}) outs(%total : {c}) -> {c}
        affine.yield %next : {c} }}
      return %r : {c} }}"""
    random = np.random.default_rng(0)
    x, y, z = (random.random(shape, np.float32) for shape in ((rows, 50), (50, 1), (rows, 1)))
    (result,) = lamina.interpret(text, {"a": x, "b": y, "c": z, "n": 2})
    terms = x * (y * y).T
    np.testing.assert_array_equal(result, np.hstack([z, terms, terms]).cumsum(1)[:, -1:])


@pytest.mark.parametrize("stage", ["simplify", "kernels", "plan"])
def test_a_later_stage_means_the_same(stage):
    program = random_nest(3)
    expected, actual = program.fresh_arguments(), program.fresh_arguments()
    lamina.interpret(program.text, expected)
    module = lamina.import_model(program.text)
    lamina.run_pipeline(module, f"lamina-{stage}")
    assert any(op.name in ("plan.call", "plan.launch") for op in module.walk())
    lamina.interpret(module, actual)
    assert any((x != program.arguments[name]).any() for name, x in expected.items())
    np.testing.assert_equal(actual, expected)

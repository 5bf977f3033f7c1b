"""Compiled loops do what the interpreter does."""

import lamina
import numpy as np
import pytest
from printing_programs import PROGRAMS, expected, text_of


@pytest.mark.parametrize("name", PROGRAMS)
def test_compiled_code_prints_the_same(name, capfd):
    lamina.compile(text_of(name))()
    assert capfd.readouterr().out.splitlines() == expected(name)


FAILURES = {
    "%x = memref.load %a[%i] : memref<?xf32>": (-1, "index -1 is out of range for an axis of 6"),
    "%x = vector.load %a[%i] : memref<?xf32>, vector<4xf32>": (3, "index 6 is out of range"),
    "%x = memref.subview %a[%i] [4] [1] : memref<?xf32> to memref<4xf32, strided<[1], offset: ?>>\n"
    "memref.store %y, %x[%one] : memref<4xf32, strided<[1], offset: ?>>": (
        3,
        "index 6 is out of range",
    ),
    "scf.for %j = %i to %i step %i { memref.store %y, %a[%j] : memref<?xf32> }": (
        0,
        "the step must be positive, got 0",
    ),
    "scf.for %j = %one to %two step %one { %m = memref.alloc(%i) : memref<?xf32>\n"
    "memref.copy %a, %m : memref<?xf32> to memref<?xf32> }": (-2, "cannot be negative, got -2"),
    "%z = func.call @forever(%i) : (index) -> index": (0, "calls nest more than 10000 deep"),
    '%no = arith.cmpi ne, %i, %i : index cf.assert %no, "100%d {} %lld"': (0, "100%d {} %lld"),
}


@pytest.mark.parametrize("line", FAILURES)
def test_a_slip_is_an_error_with_its_line(line):
    model = lamina.compile(f"""func.func @main(%a: memref<?xf32>, %i: index, %y: f32) {{
        %one = arith.constant 1 : index %two = arith.constant 2 : index
        {line}
        return }}
        func.func private @forever(%n: index) -> index {{
          %m = func.call @forever(%n) : (index) -> index
          %sum = arith.addi %m, %n : index
          return %sum : index }}""")
    index, message = FAILURES[line]
    with pytest.raises(lamina.InputError, match=r"<text>:[36]:\d+: ") as caught:
        model(np.zeros(6, "f"), index, 1.0)
    assert message in str(caught.value)


def test_a_scheduled_nest_checks_the_sizes_that_it_relies_on():
    model = lamina.compile("""func.func @main(%a: memref<?xf32>, %b: memref<?xf32>) {
        %zero = arith.constant 0 : index
        %n = memref.dim %a, %zero : memref<?xf32>
        affine.for %i = 0 to %n {
          %x = affine.load %b[%i + 1] : memref<?xf32>
          affine.store %x, %a[%i] : memref<?xf32> }
        return }""")
    model(a := np.zeros(40, "f"), b := np.arange(41, dtype="f"))
    np.testing.assert_array_equal(a, b[1:])
    with pytest.raises(lamina.InputError, match=r":5:11: affine.load: index 40 is out of range"):
        model(a, b[:40])

"""StableHLO as text, which needs no JAX. test_jax.py has many more cases."""

import math

import lamina
import numpy as np
import pytest

X = np.float32([[3, -1, 4], [1, 5, -9]])


def program(line, result, x="tensor<2x3xf32>"):
    return f"func.func @main(%x: {x}) -> {result} {{\n{line}\nreturn %y : {result} }}"


def test_it_compiles_and_is_interpreted():
    text = program(
        """%at = stablehlo.constant dense<[[7], [-1]]> : tensor<2x1xi32>
        %y = "stablehlo.gather"(%x, %at) <{slice_sizes = array<i64: 2, 2>, dimension_numbers =
            #stablehlo.gather<offset_dims = [0, 2], start_index_map = [1], index_vector_dim = 1>}>
            : (tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2x2x2xf32>""",
        "tensor<2x2x2xf32>",
    )
    clamped = np.stack([X[:, 1:], X[:, :2]], 1)
    np.testing.assert_array_equal(lamina.compile(text)(X), clamped)
    np.testing.assert_array_equal(lamina.interpret(text, {"x": X})[0], clamped)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_the_tails_of_the_error_function(dtype):
    def applied(name, x):
        type = f"tensor<{len(x)}x{dtype}>"
        text = program(f"%y = chlo.{name} %x : {type} -> {type}", type, type)
        return lamina.interpret(text, {"x": x})[0]

    real, tolerance = {"f32": (np.float32, 2e-7), "f64": (np.float64, 2e-13)}[dtype]
    x = np.linspace(-3, 9, 97).astype(real)
    np.testing.assert_allclose(applied("erfc", x), [math.erfc(n) for n in x], tolerance)
    y = real([1e-9, 0.3, -0.9, 1 - 2**-20])
    found = applied("erf_inv", y)
    np.testing.assert_allclose([math.erf(n) for n in found], y, tolerance)
    np.testing.assert_allclose(math.erfc(found[-1]), 2**-20, 50 * tolerance)


def test_each_unsupported_part_is_named_in_one_message():
    text = program(
        """%z = stablehlo.complex %x, %x : tensor<2x3xcomplex<f32>>
        %s = "stablehlo.all_gather"(%x) <{all_gather_dim = 0}>
            : (tensor<2x3xf32>) -> tensor<2x3xf32>
        %y = stablehlo.custom_call @mine(%s) : (tensor<2x3xf32>) -> tensor<2x3xf32>""",
        "tensor<2x3xf32>",
    )
    with pytest.raises(lamina.UnsupportedError, match=r"(?s)2:1.*complex<f32>.*all_gather.*@mine"):
        lamina.compile(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stablehlo.transpose %x, dims = [1, 0]", r"expected shape .2, 3., got .3, 2."),
        ("stablehlo.reverse %x, dims = [5]", "do not fit together"),
        ("stablehlo.reverse %x, dim = [0]", "did you mean 'dims'"),
        ("stablehlo.is_finite %x", r"it gives i1.2, 3., and not"),
    ],
)
def test_a_mistake_has_its_line(line, message):
    text = program(f"%y = {line} : (tensor<2x3xf32>) -> tensor<2x3xf32>", "tensor<2x3xf32>")
    with pytest.raises(lamina.InvalidModelError, match=f"<text>:2:.*{message}"):
        lamina.compile(text)

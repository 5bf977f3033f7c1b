"""The error of each function that the importer builds from others."""

import numpy as np
import pytest
from onnx_graphs import OnnxGraph, run_interpreter

REFERENCES = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tan": np.tan,
}


def arguments(dtype):
    magnitudes = [
        np.geomspace(1e-30, 3e38, 2000),
        np.linspace(0, 5, 1001),
        1 + np.geomspace(1e-15, 0.1, 100),
        1 - np.geomspace(1e-15, 0.1, 100),
        [89.2, 710.2, np.inf, np.nan],
    ]
    positive = np.concatenate(magnitudes).astype(dtype)
    return np.concatenate([positive, -positive])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REFERENCES)
def test_within_six_ulps_with_the_special_values_of_libm(name, dtype):
    g, x = OnnxGraph(opset=29), arguments(dtype)
    (actual,) = run_interpreter(g.model(g.add(name, g.input(x))), g.feeds)
    with np.errstate(all="ignore"):
        expected = REFERENCES[name](x.astype(np.longdouble)).astype(dtype)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    np.testing.assert_array_equal(np.signbit(actual[finite]), np.signbit(expected[finite]))
    np.testing.assert_array_max_ulp(actual[finite], expected[finite], maxulp=6)

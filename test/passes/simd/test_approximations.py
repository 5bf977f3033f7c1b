import lamina
import numpy as np
import pytest
from lamina.core.targets.cpu import CpuTarget
from lamina.dialects.common.scalar import FUNCTIONS
from onnx_graphs import OnnxGraph

MAX_ULP = {"exp": 2, "log": 2, "tanh": 7, "erf": 8, "sin": 1, "cos": 1}
SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1, 1, 3e38, -3e38], np.float32)
CPUS = ["", *(cpu for cpu in ["x86-64-v2"] if not CpuTarget.named(cpu).missing_features())]


@pytest.fixture(scope="module", params=CPUS)
def compiled(request):
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["n"])
    model = g.model(*(g.add(name.title(), x) for name in MAX_ULP))
    model = lamina.compile(model, mcpu=request.param, kernel_fusion_level=0)
    return lambda x: dict(zip(MAX_ULP, model(x), strict=True))


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    anything = rng.integers(0, 1 << 32, 100_000).astype(np.uint32).view(np.float32)
    zeros_of_sine = np.arange(-2000, 2000) * (np.pi / 2)
    ordinary = [*(rng.uniform(-n, n, 50_000) for n in (1, 5, 20, 105)), zeros_of_sine]
    return np.concatenate([anything[np.isfinite(anything)], *ordinary]).astype(np.float32)


@pytest.mark.parametrize("name", MAX_ULP)
def test_error_is_bounded(compiled, samples, name):
    np.testing.assert_array_max_ulp(
        compiled(samples)[name], FUNCTIONS[name](samples), maxulp=MAX_ULP[name]
    )


@pytest.mark.parametrize("name", MAX_ULP)
def test_special_values_are_exact(compiled, name):
    got, wanted = compiled(SPECIAL)[name], FUNCTIONS[name](SPECIAL)
    np.testing.assert_array_equal(got[:5], wanted[:5])
    np.testing.assert_array_equal(np.signbit(got[:2]), np.signbit(wanted[:2]))
    np.testing.assert_allclose(got, wanted, rtol=1e-6)


@pytest.mark.parametrize(("name", "limit"), [("tanh", 9), ("erf", 3.9)])
def test_saturation_reaches_one_and_never_passes_it(compiled, samples, name, limit):
    y = compiled(samples)[name]
    assert np.abs(y).max() == 1 and (np.abs(y[np.abs(samples) > limit]) == 1).all()

"""``lgamma`` and its gradient from end to end, against mpmath."""

import ctypes

import lamina
import numpy as np
import pytest
from lamina import te
from lamina.core.dtypes import DTYPES, F16, F32, F64
from lamina.tools import opt

mpmath = pytest.importorskip("mpmath")

NAMES = ["f16", "f32", "f64"]
POLES = [0.0, -0.0, -1, -7, np.inf, -np.inf]


def model(name, count):
    tensor = f"tensor<{count}x{name}>"
    return f"""func.func @main(%x: {tensor} {{nn.name = "x"}}) -> {tensor} {{
      %y = nn.lgamma %x : {tensor}
      func.return %y : {tensor}
    }}"""


def samples(dtype):
    near_zeros = [zero + side * 2.0**-9 for zero in (1, 2) for side in (-1, 0, 1)]
    ranges = np.geomspace(1e-4, 5e3, 61), np.linspace(-12.3, -0.05, 23), near_zeros
    return np.concatenate(ranges).astype(dtype)


def exactly(function, x):
    with mpmath.workdps(40):
        return np.array([float(mpmath.re(function(float(number)))) for number in x])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("device", ["interpreter", "cpu", "cuda", "rocm"])
def test_values(device, name, request):
    x = samples(dtype := DTYPES[name])
    feeds = {"x": np.append(x, np.array([*POLES, np.nan], dtype))}
    text = model(name, len(feeds["x"]))
    if device in ("cuda", "rocm"):
        request.getfixturevalue("gpu" if device == "cuda" else device)
    is_compiled = device != "interpreter"
    (y,) = (
        lamina.compile(text, device=device).run(feeds)
        if is_compiled
        else lamina.interpret(text, feeds)
    )
    assert y.dtype == dtype
    np.testing.assert_array_equal(y[len(x) :], [np.inf] * len(POLES) + [np.nan])
    # CUDA documents 6 ulp, but not from -10 to -2, where the function has zeros.
    got, wanted, bound = (
        y[: len(x)].astype(F64),
        exactly(mpmath.loggamma, x),
        6 * np.finfo(dtype).eps,
    )
    np.testing.assert_allclose(got[x > 0], wanted[x > 0], bound)
    np.testing.assert_allclose(got[x < 0], wanted[x < 0], bound, bound)


def test_the_global_sign_is_left_alone():
    sign = ctypes.c_int.in_dll(ctypes.CDLL(None), "signgam")
    sign.value = 7
    for name in ("f32", "f64"):
        lamina.compile(model(name, 19)).run({"x": np.full(19, -0.5, DTYPES[name])})
    assert sign.value == 7


@pytest.mark.parametrize("dtype", [F16, F32, F64], ids=str)
def test_the_gradient_is_digamma(dtype):
    x = samples(dtype)
    given, head = (te.placeholder(x.shape, dtype, name) for name in ("x", "head"))
    (gradient,) = lamina.differentiate(te.ops.lgamma(given), [given], head)
    kernel = lamina.build(te.create_schedule(gradient.op), [given, head, gradient])
    kernel(x, np.ones_like(x), got := np.empty_like(x))
    bound = float(np.finfo(dtype).eps) * (1 if dtype == F16 else 8)
    np.testing.assert_allclose(got.astype(F64), exactly(mpmath.digamma, x), bound, bound)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_pytorch_needs_no_fallback():
    torch = pytest.importorskip("torch")
    x = torch.tensor([*samples(F64), *POLES], requires_grad=True)
    ours = torch.compile(torch.lgamma, backend="lamina", options={"fallback": False})
    results = [(y := f(x), *torch.autograd.grad(y.sum(), x)) for f in (ours, torch.lgamma)]
    torch.testing.assert_close(*results, rtol=1e-13, atol=1e-13, equal_nan=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-t", "hlsl", "-fdefault_device=hlsl"], "nn.lgamma: HLSL has no such operation"),
        (["-t", "linalg"], "'lgamma' on float32 has no translation to linalg"),
    ],
)
def test_where_there_is_none_it_is_refused_by_name(flags, message, tmp_path, capsys):
    (path := tmp_path / "model.mlir").write_text(model("f32", 5))
    assert opt.main([str(path), *flags]) == 1
    assert message in capsys.readouterr().err

"""8-bit floats from end to end, against ``ml_dtypes``."""

import lamina
import ml_dtypes
import numpy as np
import onnx
import pytest
from gpu_kernels import assert_same
from lamina import te
from lamina.core.dtypes import DTYPES, F16, F32, F64, I32, U8
from lamina.frontend.onnx.tensors import TYPE_CODES
from lamina.tools import opt
from onnx_graphs import OnnxGraph

NAMES = ["f8E4M3FN", "f8E5M2"]
both_types = pytest.mark.parametrize("name", NAMES)
pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in (cast|nextafter):RuntimeWarning")


@pytest.fixture(params=["interpreter", "cpu", "cuda", "rocm", "hlsl"])
def run(request):
    device = request.param
    if device == "interpreter":
        return lamina.interpret
    if device != "cpu":
        request.getfixturevalue("gpu" if device == "cuda" else device)
    return lambda source, feeds: lamina.compile(source, device=device).run(feeds)


def every_value(dtype):
    return np.arange(256, dtype=U8).view(dtype)


def around_every_tie(dtype, wide):
    """Each number, each midpoint with its two neighbours in ``wide``, and the extremes."""
    numbers = np.unique(abs(every_value(dtype).astype(F64)))
    numbers = numbers[np.isfinite(numbers)]
    numbers = np.append(numbers, 2 * numbers[-1] - numbers[-2])
    ties, limits = ((numbers[:-1] + numbers[1:]) / 2).astype(wide), np.finfo(wide)
    extremes = [np.inf, np.nan, limits.max, limits.smallest_subnormal, limits.tiny]
    near = [np.nextafter(ties, wide.type(side)) for side in (0, np.inf)]
    x = np.concatenate([numbers.astype(wide), ties, *near, np.array(extremes, wide)])
    return np.concatenate([x, -x])


def nearest(x, dtype):
    """``ml_dtypes`` rounds a float64 twice, so one beside a tie first moves well clear of it."""
    single = x.astype(F32)
    beyond = np.nextafter(single, np.where(x > single, np.inf, -np.inf).astype(F32))
    return np.where((single == x) | ~np.isfinite(single), single, beyond).astype(dtype)


def test_casts_round_once_to_the_nearest_even(run):
    g, outputs, expected = OnnxGraph(21), [], []
    for dtype in map(DTYPES.get, NAMES):
        largest, code = float(ml_dtypes.finfo(dtype).max), TYPE_CODES[dtype]
        integers = np.array([0, -1, 17, 19, 464, 465, -61439, 61440, 2**31 - 1], I32)
        for x in [*(around_every_tie(dtype, wide) for wide in (F16, F32, F64)), integers]:
            outputs += [g.Cast(given := g.input(x), to=code, saturate=0), g.Cast(given, to=code)]
            expected += [nearest(x, dtype), nearest(x.astype(F64).clip(-largest, largest), dtype)]
        given = g.input(x := every_value(dtype))
        for other in (F16, F32, F64, *(DTYPES[name] for name in NAMES)):
            outputs.append(g.CastLike(given, np.zeros(1, other), saturate=0))
            expected.append(x.astype(F32).astype(other))
        outputs += [g.IsNaN(given), g.IsInf(given)]
        expected += [np.isnan(x), np.isinf(x)]
    for name, got, wanted in zip(outputs, run(g.model(*outputs), g.feeds), expected, strict=True):
        assert got.dtype == wanted.dtype
        assert_same(got, wanted, name)


MOVES = """
func.func @main(%x: tensor<256xT> {nn.name = "x"}, %picks: tensor<37xi64> {nn.name = "picks"},
                %mask: tensor<37xi1> {nn.name = "mask"}) -> (tensor<32x8xT>, tensor<40xT>) {
  %rows = nn.reshape %x : tensor<8x32xT>
  %turned = nn.transpose %rows perm [1, 0] : tensor<32x8xT>
  %picked = nn.gather %x, %picks axis 0 : tensor<37xT>
  %part = nn.slice %x starts [110] steps [1] : tensor<37xT>
  %chosen = nn.select %mask, %picked, %part : tensor<37xT>
  %more = nn.constant [-0.0, 0.015625, 448.0] : tensor<3xT>
  %joined = nn.concat %chosen, %more axis 0 : tensor<40xT>
  func.return %turned, %joined : tensor<32x8xT>, tensor<40xT>
}"""


@both_types
def test_movement_keeps_every_bit(name, run):
    x, picks = every_value(DTYPES[name]), np.arange(37) * 7 - 3
    mask = picks % 3 == 0
    turned, joined = run(MOVES.replace("xT>", f"x{name}>"), {"x": x, "picks": picks, "mask": mask})
    assert turned.tobytes() == x.reshape(8, 32).T.tobytes()
    more = np.array([-0.0, 0.015625, 448.0], x.dtype)
    assert joined.tobytes() == np.append(np.where(mask, x[picks], x[110:147]), more).tobytes()


def quantised_layer(dtype):
    g = OnnxGraph(21)
    weight = g.normal(19, 11).astype(dtype)
    y = g.MatMul(g.random_input(5, 19), g.DequantizeLinear(weight, 0.5))
    outputs = y, g.Identity(every_value(dtype)), g.Identity(every_value(dtype)[100:164])
    return g.model(*outputs), g.feeds, weight


@both_types
def test_weights_survive_text_and_saved_models(name, tmp_path):
    source, feeds, weight = quantised_layer(dtype := DTYPES[name])
    onnx.save(source, tmp_path / "model.onnx")
    assert opt.main([str(tmp_path / "model.onnx"), "-o", str(tmp_path / "model.mlir")]) == 0
    lamina.compile(tmp_path / "model.mlir").save(tmp_path / "model.lamina")
    y, large, small = lamina.load(tmp_path / "model.lamina").run(feeds)
    np.testing.assert_allclose(y, feeds["x0"] @ (weight.astype(F32) / 2), 1e-5, 1e-5)
    assert large.dtype == small.dtype == dtype
    assert large.tobytes() == bytes(range(256)) and small.tobytes() == bytes(range(100, 164))


@both_types
def test_through_linalg(name, tmp_path):
    g, dtype = OnnxGraph(21), DTYPES[name]
    narrow = g.Cast(g.input(x := around_every_tie(dtype, F64)), to=TYPE_CODES[dtype], saturate=0)
    onnx.save(g.model(g.Pad(narrow, [1, 0], np.array(1.5, dtype))), path := tmp_path / "a.onnx")
    assert opt.main([str(path), "-t", "linalg", "-o", str(tmp_path / "a.mlir")]) == 0
    (y,) = lamina.compile(tmp_path / "a.mlir").run(g.feeds)
    assert_same(y, np.append(np.array(1.5, dtype), nearest(x, dtype)), name)


def test_training_leaves_a_quantised_weight_alone():
    g = OnnxGraph(21)
    weight = g.DequantizeLinear(g.weight(g.normal(3, 2).astype(DTYPES[NAMES[0]]), "w"), 0.5)
    y = g.Add(g.MatMul(g.random_input(4, 3), weight), g.weight(g.normal(2), "bias"))
    assert list(lamina.Trainer(g.model(y), loss="mse").weights) == ["bias"]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("nn.add %x, %x : tensor<2x2xT>", "add is not defined on float8_e4m3fn"),
        ('nn.reduce %x kind "max" axes [] : tensor<2x2xT>', "max is not defined on float8"),
        ("nn.matmul %x, %x : tensor<2x2xT>", r"cannot multiply f8E4M3FN\[2, 2\]"),
    ],
)
def test_arithmetic_is_refused(op, message):
    text = f"func.func @main(%x: tensor<2x2xT>) {{ %y = {op} func.return }}"
    with pytest.raises(lamina.InvalidModelError, match=message):
        lamina.compile(text.replace("xT>", "xf8E4M3FN>"))


def test_in_a_tensor_expression():
    x, scale = te.placeholder((256,), "float8_e5m2"), te.placeholder((), "float16", "scale")
    y = te.compute((256,), lambda i: (x[i] * scale[()]).astype("float8_e4m3fn"))
    values = every_value(x.dtype)
    got = np.empty(256, y.dtype)
    lamina.build(te.create_schedule(y.op), [x, scale, y])(values, np.array(3, F16), got)
    assert_same(got, (values.astype(F32) * 3).astype(y.dtype), "scaled")
    with pytest.raises(lamina.InvalidModelError, match="add is not defined on float8_e5m2"):
        te.compute((256,), lambda i: x[i] + x[i])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@both_types
def test_pytorch_keeps_its_own_rounding(name):
    torch = pytest.importorskip("torch")
    narrow = getattr(torch, DTYPES[name].name)

    def function(x, stored):
        return x.to(narrow), stored.t().contiguous(), stored.float() * 2

    x = torch.from_numpy(around_every_tie(DTYPES[name], F64))
    stored = torch.arange(256, dtype=torch.uint8).view(narrow).view(8, 32)
    ours = torch.compile(function, backend="lamina", options={"fallback": False})
    for got, wanted in zip(ours(x, stored), function(x, stored), strict=True):
        assert got.dtype == wanted.dtype
        assert_same(got.float().numpy(), wanted.float().numpy(), name)

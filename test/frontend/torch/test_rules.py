"""The corners of ATen's rules that OpInfo's samples leave out."""

import math
from itertools import product

import pytest
from lamina.errors import LaminaError
from sampling import sampled

torch = pytest.importorskip("torch")

from lamina.frontend.torch.lowering import operator_name  # noqa: E402
from lamina.frontend.torch.operators import RULES  # noqa: E402
from torch_comparison import compare  # noqa: E402

F, aten = torch.nn.functional, torch.ops.aten

EXTREMES = [0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, 1e-30, -1e-30, 1e30, -1e30, 100, -100]
EXTREMES += [math.inf, -math.inf, math.nan]


def values(*shape, grad=False):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1)).requires_grad_(grad)


def assert_compiles_right(function, *arguments, **keywords):
    assert compare(function, arguments, **keywords) == ([], [], 1)


def test_every_rule_names_an_operator():
    known = {name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names()}
    assert {name for name in RULES.rules if not name.startswith("lamina::")} <= known


def test_core_operators_have_a_rule_or_a_decomposition():
    names = (x[6:] for x in torch._C._dispatch_get_all_op_names() if x.startswith("aten::"))
    parts = (name.partition(".") for name in names)
    operators = (getattr(getattr(aten, name), overload or "default") for name, _, overload in parts)
    core = (x for x in operators if torch.Tag.core in x.tags and not x._can_decompose())
    left = {operator_name(x) for x in core if x not in torch._decomp.decomposition_table}
    left = {name for name in left - set(RULES.rules) if not name.startswith(("sym_", "_fft_"))}
    assert left == {"_local_scalar_dense", "as_strided", "nonzero", "rand", "randperm", "resize_"}


UNARY = """abs acos acosh angle asin asinh atan atanh ceil cosh erf exp exp2 expm1 floor frac
    isfinite isinf isnan log log10 log1p log2 logit nan_to_num neg reciprocal relu round rsqrt
    sigmoid sign signbit sinh sqrt tan tanh trunc"""
ACTIVATIONS = """celu elu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish selu
    silu softplus softshrink softsign"""
BINARY = """atan2 copysign floor_divide fmax fmin fmod heaviside hypot isclose logaddexp logical_xor
    maximum pow remainder xlogy"""


def applying(module, names):
    functions = {name: getattr(module, name) for name in names.split()}
    return lambda *xs: {name: function(*xs) for name, function in functions.items()}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", sampled([torch.float32, torch.float64], one_in=2), ids=str)
def test_extreme_values(dtype):
    x = torch.tensor(EXTREMES, dtype=dtype)
    assert_compiles_right(applying(torch, UNARY), x)
    assert_compiles_right(applying(F, ACTIVATIONS), x)
    assert_compiles_right(applying(torch, BINARY), x[:, None], x)


def test_zeros_keep_their_signs():
    unary = applying(torch, "asin asinh atan atanh ceil expm1 log1p neg round sign sinh tan trunc")
    binary = applying(torch, "atan2 copysign floor_divide fmod remainder")

    def inverses(x, y):
        return [(1 / z).sign() for z in (*unary(x).values(), *binary(x[:, None], y).values())]

    assert_compiles_right(inverses, torch.tensor([0.0, -0.0, -0.25, 2]), torch.tensor([1, -1.0]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_logarithm_of_a_power_of_its_base_is_whole(dtype):
    def wholes(a, b):
        return a.log2().floor(), a.log2().ceil(), b.log10().floor(), b.log10().ceil()

    assert_compiles_right(
        wholes, *(n ** torch.arange(c, dtype=dtype) for n, c in [(2, 99), (10, 9)])
    )


@pytest.mark.parametrize("dtype", sampled([torch.int64, torch.int8, torch.uint8], 3), ids=str)
def test_integers_at_their_limits(dtype):
    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.min + 1, -7, -1, 1, 2, 7, 64, limits.max]).to(dtype)
    binary = applying(
        torch, "bitwise_left_shift bitwise_right_shift floor_divide fmod pow remainder"
    )
    assert_compiles_right(binary, x[:, None], x)


def test_nan_and_ties_are_ranked_as_in_eager():
    nan, inf = math.nan, math.inf
    x = torch.tensor([[1, nan, 3, nan, 0], [2, 2, -inf, 2, 1], [-inf] * 5, [inf, 0, 0, inf, -1]])
    along = applying(torch, "argmax argmin cummax cummin cumsum logcumsumexp max median min sort")

    def ranked(x):
        edges = x[3].sort().values
        return along(x, 1), x.nanmedian(1), x.sort(1, True), torch.bucketize(x, edges, right=True)

    assert_compiles_right(ranked, x)


def test_a_long_running_sum_does_not_drift():
    assert_compiles_right(lambda x: x.cumsum(0), torch.full([100_000], 0.1))


POOLS = {
    "overlapping": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
    "large": lambda x: F.max_pool2d(x, (5, 6), 2, 2, return_indices=True),
    "adaptive": lambda x: F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
}


@pytest.mark.parametrize("name", POOLS)
def test_max_pools_with_nan_and_ties(name):
    x = values(2, 7, 9).round()
    x[0, 1:3, 2:5], x[1, :4] = math.nan, -math.inf
    assert_compiles_right(POOLS[name], x.requires_grad_())


SAMPLINGS = list(product([2, 3], ["bilinear", "nearest"], ["zeros", "border", "reflection"]))


@pytest.mark.parametrize(
    ("rank", "mode", "padding"), sampled([*SAMPLINGS, (2, "bicubic", "zeros")], one_in=13)
)
def test_sampling_outside_an_image_and_between_pixels(rank, mode, padding):
    places = torch.tensor([-1, 1, 0.3, -1.5, 2.5, 7.7, math.inf, -math.inf, math.nan])
    grid = torch.cartesian_prod(*[places] * rank).view(1, *[len(places)] * rank, rank)
    assert_compiles_right(
        lambda x, grid: F.grid_sample(x, grid, mode, padding, False),
        values(1, 2, *[4] * rank),
        grid,
    )


@pytest.mark.parametrize("scale", sampled([1.05, 0.4, 1.7], one_in=3))
def test_antialiasing_and_its_gradient(scale):
    """The first scale leaves the size as it is."""

    def resized(x):
        return F.interpolate(x, scale_factor=scale, mode="bilinear", antialias=True)

    outcome = compare(resized, [values(1, 2, 11, 9, grad=True)])
    assert not outcome.faults and bool(outcome.fallbacks) == (scale == 1.05)


def test_the_gradient_of_weight_norm():
    assert_compiles_right(
        torch._weight_norm, values(3, 4, 2, grad=True), values(3, 1, 1, grad=True)
    )


def test_a_transposed_convolution_of_integers():
    x, weight = (values(*shape).mul(4).long() for shape in ((1, 2, 5), (2, 3, 3)))
    assert compare(F.conv_transpose1d, [x, weight]).faults == []


def test_duplicate_indices():
    def write(x, i, y):
        grid = i[:, None].expand(y.shape)
        kinds = [(how, own) for how in ("sum", "prod", "mean", "amin") for own in (True, False)]
        return (
            [x.scatter_reduce(0, grid, y, how, include_self=own) for how, own in kinds],
            [x.index_put((i,), y, accumulate) for accumulate in (True, False)],
            x.index_add(0, i, y, alpha=2),
            x.index_copy(0, i, y),
        )

    x = values(5, 3)
    x[1] = math.nan
    assert_compiles_right(write, x, torch.tensor([3, 1, 3, 3]), values(4, 3))


FAILING = {
    "gather": lambda x, i: x.gather(0, i),
    "index_select": lambda x, i: x.index_select(0, i),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "scatter": lambda x, i: x.scatter(0, i, 1.0),
}


@pytest.mark.parametrize("name", FAILING)
def test_an_index_out_of_range_fails_the_call(name):
    torch._dynamo.reset()
    compiled = torch.compile(FAILING[name], backend="lamina", options={"fallback": False})
    for index in (5, -1, -(2**63)):
        with pytest.raises(LaminaError, match="out of range"):
            compiled(values(5), torch.tensor([0, index]))


def test_an_integer_divisor_of_zero_fails_the_call():
    compiled = torch.compile(lambda a, b: a // b, backend="lamina", options={"fallback": False})
    assert compiled(torch.tensor([7, -7]), torch.tensor([2, 2])).tolist() == [3, -4]
    with pytest.raises(LaminaError):
        compiled(torch.tensor([7, -7]), torch.tensor([2, 0]))


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)], ids=str)
def test_empty_tensors_and_scalars(shape):
    along = applying(torch, "all any cummax cumprod cumsum logsumexp mean prod sort sum var")
    assert_compiles_right(lambda x: along(x, -1), values(*shape))


def indexed(x):
    i = x[:, 0, 0].argsort(1)
    rows = x[:, 0, 0]
    return rows.scatter_add(1, i, rows).gather(1, i), rows.index_put((i[:, 0] * 0,), rows, True)


DYNAMIC = {
    "indices": indexed,
    "max_pool": POOLS["overlapping"],
    "large_pool": POOLS["large"],
    "adaptive_max": POOLS["adaptive"],
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
    "abutting": lambda x: F.avg_pool2d(x, 2),
    "adaptive_average": lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
    "orderings": lambda x: (x.sort(2), x.topk(3), x.max(2), x.cummin(3), x.median(3)),
    "statistics": lambda x: (x.var(3), x.cumsum(2), x.logsumexp(3), F.group_norm(x, 1)),
    "views": lambda x: (x.diagonal(1, 2, 3) * 2, x.unfold(3, 3, 2) * 2, x.repeat(2, 1, 1, 2)),
    "pads": lambda x: [F.pad(x, (1, 2, 2, 0), mode) for mode in ("reflect", "replicate")],
    "upsampling": lambda x: [
        F.interpolate(x, scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")
    ],
    "sampling": lambda x: F.grid_sample(x, x.permute(0, 2, 3, 1)[..., :2], align_corners=False),
}


@pytest.mark.parametrize("name", sampled(DYNAMIC, one_in=len(DYNAMIC)))
def test_open_dimensions(name):
    """The second size reuses the first one's code, unless PyTorch guards against that."""
    first, second = values(2, 3, 7, 9, grad=True), values(4, 3, 12, 11, grad=True)
    outcome = compare(DYNAMIC[name], [second], dynamic=True, before=[first])
    assert outcome.graphs and not outcome.faults and not outcome.fallbacks, outcome

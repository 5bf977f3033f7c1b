"""Steps that add what real models contain, and now and then a flawed copy, as bait for patterns."""

import math

from lamina.core.dtypes import BOOL, F32, is_float
from lamina.dialects import nn

from .case import EXTENTS, need
from .primitives import number, partner, some_axes


def _floats(d, rank=1):
    return d.pick(lambda x: is_float(x.dtype) and x.rank >= rank)


def _leak(d, x):
    """Sometimes offers an intermediate to later steps, which gives it a second user."""
    if d.chance(0.1):
        d.pool.append(x)
    return x


def _image(d):
    """Channels first, as a model has it, and then channels last."""
    images = [x for x in d.pool if 3 <= x.rank <= 5 and isinstance(x.shape[1], int)]
    if images and d.chance(0.85):
        x = images[-1] if d.chance(0.7) else d.random.choice(images)
    else:
        rank = d.random.choice([1, 2, 2, 2, 3])
        spatial = [d.random.choice([*EXTENTS, *d.symbols * 4]) + 3 for _ in range(rank)]
        batch = d.random.choice([1, 1, 2, *d.symbols])
        channels = d.random.choice([32, 64, 72] if d.is_large else [1, 3, 4, 6, 8, 16, 20])
        x = d.input([batch, channels, *spatial])
        d.pool.append(x)
    need(x.dtype != BOOL)
    return x.transpose([0, *range(2, x.rank), 1])


def _channels_first(x):
    return x.transpose([0, x.rank - 1, *range(1, x.rank - 1)])


def _window(d, x, fill):
    """The padded input, and a window's sizes, strides and dilations."""
    rank = x.rank - 2
    sizes = [d.random.choice([1, 1, 2, 3, 3])] * rank
    if d.chance(0.3):
        sizes = [d.random.choice([1, 2, 3, 5]) for _ in sizes]
    strides = d.random.choice([[1] * rank, [1] * rank, [2] * rank, sizes])
    dilations = [d.random.choice([1, 1, 1, 1, 2]) for _ in sizes]
    if d.chance(0.6):
        reaches = [(size - 1) * gap for size, gap in zip(sizes, dilations, strict=True)]
        x = x.pad([0, *(n // 2 for n in reaches), 0], [0, *(n - n // 2 for n in reaches), 0], fill)
    return x, sizes, strides, dilations


def _affine(d, x, axis):
    """Biases and scales, as batch norm has them."""
    for _ in range(d.random.choice([0, 1, 1, 2, 3])):
        along = d.random.randrange(x.rank) if d.chance(0.1) else axis
        if d.chance(0.3):
            constant = d.graph.full(x.shape, number(d, x.dtype), x.dtype)
        else:
            vector = d.weight([x.shape[along]], x.dtype, finite=d.chance(0.8))
            constant = vector.broadcast_to(x.shape, [along])
        operands = [constant, _leak(d, x)] if d.chance(0.2) else [_leak(d, x), constant]
        x = d.graph.apply(d.random.choice(["add", "add", "sub", "mul", "mul", "div"]), *operands)
    return x


def conv(d):
    x, sizes, strides, dilations = _window(d, _image(d), 0)
    channels = x.shape[-1]
    need(channels)
    groups = d.random.choice([1, 1, 1, channels, math.gcd(channels, 2)])
    outputs = groups * d.random.choice([1, 1, 2, 3] if groups > 2 else [1, 3, 8, 17, channels])
    y = x.conv(d.weight([*sizes, channels // groups, outputs], x.dtype), strides, dilations)
    if d.chance(0.6):
        y = y + d.weight([outputs], x.dtype)
    y = _affine(d, _channels_first(y), 1)
    return y.apply("max", 0) if d.chance(0.4) else y


def wide_conv(d):
    """Enough channels for Winograd's algorithm, on an image that may be open and unpadded."""
    spatial = [d.random.choice([5, 8, 13, *(n + 2 for n in d.symbols * 3)]) for _ in range(2)]
    x = d.input([1, *spatial, 32], F32)
    if d.chance(0.4):
        x = x.pad([0, 1, 1, 0], [0, 1, 1, 0], d.random.choice([0, 0, 1.5]))
    return _channels_first(x.conv(d.weight([3, 3, 32, 32], F32), [1, 1], [1, 1]))


def pool(d):
    x, kind = _image(d), d.random.choice(["max", "add"])
    x, *window = _window(d, x, -math.inf if kind == "max" and is_float(x.dtype) else 0)
    return _channels_first(x.pool(kind, *window))


def projections(d):
    """Several linear layers on one input, or one layer cut into columns."""
    x = d.pick(lambda x: x.rank and x.dtype != BOOL)
    rows = x.reshape([math.prod(x.shape[:-1]), x.shape[-1]])
    widths = [d.random.choice([2, 4, 6, 20]) for _ in range(d.random.randint(1, 3))]

    def linear(width):
        y = rows @ d.weight([x.shape[-1], width], x.dtype)
        return y + d.weight([width], x.dtype) if d.chance(0.7) else y

    if d.chance(0.3):
        joint, overlap = linear(sum(widths)), d.chance(0.2)
        starts = [0 if overlap else sum(widths[:n]) for n in range(len(widths))]
        parts = [joint.narrow(1, *piece) for piece in zip(starts, widths, strict=True)]
    else:
        parts = list(map(linear, widths))
    heads = [y.reshape([y.shape[0], 2, y.shape[1] // 2]).transpose([1, 0, 2]) for y in parts]
    return d.graph.concat([_affine(d, y, 2) for y in heads], 2)


def attention(d):
    q = _floats(d, 2)
    batch, keys = q.shape[:-2], d.extent()
    k, v = (d.input([*batch, keys, n], q.dtype) for n in (q.shape[-1], d.extent()))
    scores = _leak(d, q @ k.transpose([*range(q.rank - 2), q.rank - 1, q.rank - 2])) * 0.25
    if d.chance(0.5):
        scores = scores + partner(d, scores)
    elif d.chance(0.5):
        scores = d.graph.where(partner(d, scores, BOOL), scores, -math.inf)
    weights = _leak(d, scores.emit(nn.SoftmaxOp, scores.shape, axis=q.rank - 1))
    if d.chance(0.4):
        weights = d.graph.where(~weights.apply("eq", weights), 0.0, weights)
    return weights @ v


def _statistic(d, x, kind, axes):
    """Sometimes flawed: over other axes, or lined up with the wrong ones."""
    axes = some_axes(d, x.rank, 1) if d.chance(0.07) else axes
    keepdims = d.chance(0.93)
    if kind == "mean":
        return _leak(d, x.mean(axes, keepdims=keepdims))
    return _leak(d, x.reduce(kind, axes, keepdims=keepdims))


def _divide(d, a, b):
    return a / b if d.chance(0.6) else a * (1 / b)


def spelled_softmax(d):
    x = _floats(d)
    axes = [d.random.randrange(x.rank)]
    weights = _leak(d, (x - _statistic(d, x, "max", axes)).apply("exp"))
    return _divide(d, weights, _statistic(d, weights, "add", axes))


def spelled_layer_norm(d):
    x = _floats(d)
    axes = [x.rank - 1] if d.chance(0.6) else some_axes(d, x.rank, 1)
    centred = _leak(d, x - _statistic(d, x, "mean", axes)) if d.chance(0.85) else x
    variance = _statistic(d, centred.apply("pow", 2 if d.chance(0.9) else 4), "mean", axes)
    return _affine(d, _divide(d, centred, (variance + 1e-2).apply("sqrt")), x.rank - 1)


def spelled_gelu(d):
    x = _floats(d, 0)
    half, one, scale = (n if d.chance(0.93) else n * 1.01 for n in (0.5, 1.0, 1.0))
    if d.chance(0.5):
        curve = (x / (math.sqrt(2) * scale)).apply("erf")
    else:
        curve = ((x + 0.044715 * x.apply("pow", 3)) * (scale * math.sqrt(2 / math.pi))).apply(
            "tanh"
        )
    gate = _leak(d, curve + one)
    return d.random.choice([x * gate * half, x * half * gate, x * (gate * half)])


STEPS = {
    conv: 7,
    wide_conv: 1,
    pool: 2,
    projections: 2,
    attention: 1,
    spelled_softmax: 1,
    spelled_layer_norm: 1,
    spelled_gelu: 1,
}

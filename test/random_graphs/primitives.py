"""Steps that add one operation to a draft. Each returns the new value."""

import numpy as np
from lamina.core.dtypes import BOOL, I64, is_float
from lamina.core.index import ceildiv, evaluate, maximum, product
from lamina.dialects import nn
from lamina.dialects.common.scalar import FUNCTIONS, REDUCERS
from lamina.lowering.gpu.source.hlsl import HLSL
from xdsl.dialects.builtin import FloatAttr, f64

from .case import NON_FINITE, need


def some_axes(d, rank, least=0):
    need(rank >= least)
    return sorted(d.random.sample(range(rank), d.random.randint(least, rank)))


def number(d, dtype):
    if not is_float(dtype):
        return np.array(d.random.choice([0, 1, 1, 2, 3, 4, 7, -1, -2])).astype(dtype)
    rare = NON_FINITE if d.has_non_finite else []
    return d.random.choice([0.0, -0.0, 1.0, -1.0, 2.0, 3.0, 0.5, 0.125, 0.3, 41.0, *rare])


def partner(d, x, dtype=None):
    """A second operand for ``x``: shared, new, constant or broadcast."""
    dtype = x.dtype if dtype is None else dtype
    fitting = [y for y in d.pool if y.dtype == dtype and _broadcasts_to(y.shape, x.shape)]
    if fitting and d.chance(0.45):
        return d.random.choice(fitting)
    if d.chance(0.25):
        return d.graph.full(x.shape, number(d, dtype), dtype)
    axes = range(x.rank) if d.chance(0.3) else some_axes(d, x.rank)
    shape = [1 if d.chance(0.1) else x.shape[axis] for axis in axes]
    source = d.input(shape, dtype) if d.chance(0.5) else d.weight(shape, dtype, finite=False)
    return source.broadcast_to(x.shape, axes)


def _broadcasts_to(shape, target):
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(a in (1, b) for a, b in pairs)


def source(d):
    shape, dtype = d.shape(), d.usual_dtype if d.chance(0.8) else d.any_dtype()
    match d.random.randrange(10):
        case 0:
            return d.graph.iota(d.extent()).astype(dtype)
        case 1:
            return d.graph.extents([d.extent() * 2 + 1, d.extent()]).astype(dtype)
        case 2 | 3:
            return d.weight(shape, dtype, finite=False)
    return d.input(shape, dtype)


def function(d):
    x = d.pick()
    # The same graphs run on every device.
    names = [name for name, f in FUNCTIONS.items() if f.accepts(x.dtype) and name in HLSL.functions]
    name = d.random.choice(names + [n for n in ("add", "sub", "mul", "max") if n in names] * 4)
    operands = [x, partner(d, x)] if FUNCTIONS[name].arity == 2 else [x]
    return d.graph.apply(name, *(operands[::-1] if d.chance(0.3) else operands))


def cast(d):
    x = d.pick().astype(d.any_dtype())
    return x.astype(d.usual_dtype) if d.chance(0.5) else x


def select(d):
    x = d.pick()
    condition = x < partner(d, x) if x.dtype != BOOL and d.chance(0.5) else partner(d, x, BOOL)
    return d.graph.where(~condition if d.chance(0.3) else condition, x, partner(d, x))


def reshape(d):
    x = d.pick()
    factors = [factor for extent in x.shape for factor in _factors(extent)]
    if d.chance(0.15):
        d.random.shuffle(factors)
    shape = []
    for factor in factors:
        shape += [shape.pop() * factor if shape and d.chance(0.5) else factor]
    while d.chance(0.3):
        shape.insert(d.random.randint(0, len(shape)), 1)
    need(len(shape) <= 6)
    return x.reshape(shape)


def _factors(extent):
    prime = isinstance(extent, int) and next((p for p in (2, 3) if extent > p > extent % p == 0), 0)
    return [prime, *_factors(extent // prime)] if prime else [extent] * (extent != 1)


def transpose(d):
    x = d.pick(lambda x: x.rank > 1)
    return x.transpose(d.random.sample(range(x.rank), x.rank))


def broadcast(d):
    x = d.pick(lambda x: x.rank < 5)
    rank = x.rank + d.random.randint(0, 2)
    axes = sorted(d.random.sample(range(rank), x.rank))
    shape = d.shape(rank)
    for axis, extent in zip(axes, x.shape, strict=True):
        shape[axis] = shape[axis] if extent == 1 and d.chance(0.5) else extent
    return x.broadcast_to(shape, axes)


def slice_(d):
    x = d.pick(lambda x: x.rank)
    cuts = [_cut(d, extent) if d.chance(0.5) else (0, extent, 1) for extent in x.shape]
    return x.slice(*zip(*cuts, strict=True))


def _cut(d, extent):
    step = d.random.choice([1, 1, 1, 2, 3, -1, -2])
    skipped = d.random.randrange(max(extent, 1) if isinstance(extent, int) else 2)
    size = ceildiv(maximum(extent - skipped, 0), abs(step))
    if isinstance(size, int) and size:
        size = d.random.randint(not d.has_empty, size)
    return skipped if step > 0 else extent - 1 - skipped, size, step


def pad(d):
    x = d.pick(lambda x: x.rank)
    low, high = ([d.random.choice([0, 0, 1, 2]) for _ in x.shape] for _ in range(2))
    fill = d.input([], x.dtype) if d.chance(0.2) else number(d, x.dtype) if d.chance(0.5) else 0
    return x.pad(low, high, fill)


def concat(d):
    x = d.pick(lambda x: x.rank)
    axis = d.random.randrange(x.rank)
    others = (*x.shape[:axis], *x.shape[axis + 1 :])
    parts = [x]
    for _ in range(d.random.randint(1, 3)):
        if d.chance(0.5):
            parts.append(
                d.pick(
                    lambda y: (
                        (y.dtype, y.rank) == (x.dtype, x.rank)
                        and (*y.shape[:axis], *y.shape[axis + 1 :]) == others
                    )
                )
            )
        else:
            make = d.input if d.chance(0.6) else d.weight
            parts.append(make([*others[:axis], d.extent(), *others[axis:]], x.dtype))
    d.random.shuffle(parts)
    return d.graph.concat(parts, axis)


def gather(d):
    x = d.pick(lambda x: x.rank)
    axis, picked = d.random.randrange(x.rank), d.shape(d.random.randrange(3))
    extents = x.shape[axis : axis + d.random.choice([1, 1, 2])]
    need(all(evaluate(product(extents), run.symbols) for run, _ in d.runs))
    if d.chance(0.15):
        grid = [d.graph.iota(n).broadcast_to(extents, [k]) for k, n in enumerate(extents)]
        return x.gather(axis, *(grid[::-1] if len(set(extents)) == 1 and d.chance(0.5) else grid))
    return x.gather(axis, *(_index(d, extent, picked) for extent in extents))


def _index(d, extent, picked):
    def make(shape, symbols):
        size = evaluate(extent, symbols)
        return np.asarray(d.numbers.integers(-size, size, shape))

    axes = some_axes(d, len(picked)) if d.chance(0.3) else range(len(picked))
    shape = [picked[axis] for axis in axes]
    if all(isinstance(n, int) for n in (extent, *shape)) and d.chance(0.5):
        return d.graph.constant(make(shape, {})).broadcast_to(picked, axes)
    return d.input(shape, I64, make).broadcast_to(picked, axes)


def reduce(d):
    x = d.pick(lambda x: x.rank)
    kind = d.random.choice([k for k in (*REDUCERS, "add") if FUNCTIONS[k].accepts(x.dtype)])
    axes = [x.rank - 1] if d.chance(0.4) else some_axes(d, x.rank, 1)
    if kind == "mul" and is_float(x.dtype):
        need(all(_has_product_in_range(data[x.value], tuple(axes)) for _, data in d.runs))
    return x.reduce(kind, axes, keepdims=d.chance(0.5))


def _has_product_in_range(data, axes):
    """In any order. Otherwise the order decides whether an infinity meets a zero."""
    sizes = np.abs(data.astype(np.float64))
    exponents = np.log2(np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1))
    return (np.abs(exponents).sum(axes) < 120).all()


def matmul(d):
    x = d.pick(lambda x: x.rank and x.dtype != BOOL)
    batch = x.shape[:-2] if d.chance(0.4) else ()
    make = d.weight if d.chance(0.6) else d.input
    match d.random.randrange(6):
        case 0 if x.rank > 1:
            return x @ x.transpose([*range(x.rank - 2), x.rank - 1, x.rank - 2])
        case 1 if x.rank > 1:
            return make([*batch, d.extent(), x.shape[-2]], x.dtype) @ x
    return x @ make([*batch, x.shape[-1], d.random.choice([d.extent(), 24, 50])], x.dtype)


def composite(d):
    x = d.pick(lambda x: x.rank and is_float(x.dtype))
    axes = [x.rank - 1] if d.chance(0.6) else some_axes(d, x.rank, 1)
    match d.random.randrange(3):
        case 0:
            return x.emit(nn.SoftmaxOp, x.shape, axis=axes[0])
        case 1:
            return x.emit(nn.LayerNormOp, x.shape, axes=axes, epsilon=FloatAttr(1e-2, f64))
    return x.emit(nn.GeluOp, x.shape, approximate=d.random.choice(["none", "tanh"]))


STEPS = {
    source: 3,
    function: 16,
    cast: 3,
    select: 2,
    reshape: 6,
    transpose: 6,
    broadcast: 3,
    slice_: 4,
    pad: 2,
    concat: 3,
    gather: 2,
    reduce: 5,
    matmul: 4,
    composite: 3,
}
"""With how often each is taken."""

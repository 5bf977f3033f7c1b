"""Runs tensor expressions, by every route that they can take."""

import lamina
import numpy as np
from lamina import te
from lamina.core.shapes import concrete
from lamina.dialects.entry import function_signature


def arrays(*tensors, seed=0, **dims):
    random = np.random.default_rng(seed)
    shapes = (concrete(x.node.shape, dims) for x in tensors)
    return [random.standard_normal(s).astype(x.dtype) for x, s in zip(tensors, shapes, strict=True)]


def interpreted(inputs, outputs, values, pipeline=None):
    module = te.to_module(inputs, outputs)
    if pipeline:
        lamina.run_pipeline(module, pipeline)
    names = function_signature(module.body.block.last_op).inputs
    return lamina.interpret(module, {x.name: y for x, y in zip(names, values, strict=True)})


def built(schedule, inputs, outputs, values, *args, **options):
    """The kernel, once it has been seen to give what the interpreter gives."""
    kernel = lamina.build(schedule, [*inputs, *outputs], *args, **options)
    expected = interpreted(inputs, outputs, values)
    results = [np.full(x.shape, 77).astype(x.dtype) for x in expected]
    kernel(*values, *results)
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted)
    return kernel


def automatic(inputs, outputs, values, *args, **options):
    schedule = te.create_schedule([x.op for x in outputs])
    return built(schedule, inputs, outputs, values, *args, polyhedral=True, **options)


def assert_close(result, expected):
    assert result.shape == np.shape(expected)
    tolerance = 1e-11 if result.dtype == np.float64 else 2e-5
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * scale)


def operations(inputs, outputs, pipeline="nn-raise-formulas"):
    module = te.to_module(inputs, outputs)
    lamina.run_pipeline(module, pipeline)
    return [op.name for op in module.body.block.last_op.body.ops]


def matmul(rows=13, depth=22, columns=37, dtype="float32"):
    a, b = te.placeholder((rows, depth), dtype, "a"), te.placeholder((depth, columns), dtype, "b")
    k = te.reduce_axis((0, depth), "k")
    return a, b, te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "c")


def convolution(stride=1, dilation=1, groups=1, dtype="float32", padded_inline=False):
    """3x3, channels first, padded by 1."""
    x = te.placeholder((2, 2 * groups, 7, 8), dtype, "x")
    w = te.placeholder((3 * groups, 2, 3, 3), dtype, "w")
    c, r, s = (te.reduce_axis((0, n), name) for n, name in ((2, "c"), (3, "r"), (3, "s")))

    def padded(n, c, h, v):
        return te.if_then_else(te.all(h >= 1, h < 8, v >= 1, v < 9), x[n, c, h - 1, v - 1], 0)

    read = padded if padded_inline else te.compute((2, 2 * groups, 9, 10), padded, "padded")

    def element(n, o, h, v):
        seen = read(n, o // 3 * 2 + c, h * stride + r * dilation, v * stride + s * dilation)
        return te.sum(seen * w[o, c, r, s], axis=[c, r, s])

    size = [(extent - 2 * dilation - 1) // stride + 1 for extent in (9, 10)]
    return x, w, te.compute((2, 3 * groups, *size), element, "y")


def layer_norm(rows=19, width=45, dtype="float32"):
    """In five stages."""
    x, gain = te.placeholder((rows, width), dtype, "x"), te.placeholder((width,), dtype, "gain")
    k = te.reduce_axis((0, width), "k")
    mean = te.compute((rows,), lambda i: te.sum(x[i, k], axis=k) / width, "mean")
    centred = te.compute(x.shape, lambda i, j: x[i, j] - mean[i], "centred")
    variance = te.compute((rows,), lambda i: te.sum(centred[i, k] ** 2, axis=k) / width, "variance")
    scale = te.compute((rows,), lambda i: te.rsqrt(variance[i] + 1e-5), "scale")
    return x, gain, te.compute(x.shape, lambda i, j: centred[i, j] * scale[i] * gain[j], "y")

"""Programs that JAX exports, against JAX."""

from functools import partial
from importlib import import_module

import lamina
import numpy as np
import pytest
from lamina.core.accuracy import relative_error

pytestmark = pytest.mark.slow
jax = pytest.importorskip("jax")
jnp, lax, programs = jax.numpy, jax.lax, import_module("jax_programs")

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 5, 6), np.float32)
IMAGE, FILTERS = (
    RNG.standard_normal((4, 6, 7, 5), np.float32),
    RNG.standard_normal((6, 3, 2, 3), "f"),
)
INTEGERS = RNG.integers(-9, 9, (5, 6), np.int32)
ODD = np.float32([[0, -0.0, np.nan, np.inf, -np.inf, 1.5], [2.5, -2.5, 0.5, 1e-3, 300, -1e5]])
NCHW = "NCHW", "OIHW", "NCHW"


def conv(x, w, strides=(1, 1), padding="SAME", **how):
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=NCHW, **how)


def pool(x, init, combine, padding="SAME", **how):
    return lax.reduce_window(x, init, combine, (1, 1, 3, 2), (1, 1, 2, 1), padding, **how)


def gradient(function):
    return lambda *xs: jax.grad(lambda xs: jnp.sin(function(*xs)).sum())(xs)


def halve_until_small(x):
    return lax.while_loop(lambda s: abs(s[0]).max() > 0.1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))


CASES = {
    "rounding": (lambda x: (lax.round(x), jnp.round(x), jnp.sign(x), jnp.isfinite(x)), ODD),
    "bits of floats": (lambda x: (lax.reduce_precision(x, 5, 3), lax.nextafter(x + 7, -x)), ODD),
    "casts": (lambda x: (x.astype("int8"), x.astype(bool), x.view("uint8"), x.view("int32")), ODD),
    "special": (lambda x: [f(x / 4) for f in (lax.erf, lax.erfc, lax.erf_inv, lax.cbrt)], X),
    "gamma": (
        lambda x: (lax.lgamma(abs(x) + 3), lax.digamma(abs(x) + 3), jnp.arctan2(x, 1 - x)),
        X,
    ),
    "hyperbolic": (lambda x: [f(x / 4) for f in (jnp.sinh, jnp.arcsinh, jnp.arctanh, jnp.tan)], X),
    "integers": (
        lambda n: (n // 4, n % -4, lax.div(7, n), lax.rem(7, n), n**3, n >> n, ~n),
        INTEGERS,
    ),
    "bit counts": (lambda n: (lax.population_count(n), lax.clz(n), n << 29), INTEGERS),
    "dot": (lambda x: jnp.einsum("abcd,ebcf->cfaed", x, x), IMAGE),
    "integer dot": (lambda n: (n @ n.T, (n > 6) @ (n < -6).T, jnp.outer(n[0], n[1])), INTEGERS),
    "grouped conv": (
        gradient(partial(conv, strides=(2, 1), feature_group_count=2)),
        IMAGE,
        FILTERS,
    ),
    "dilated conv": (gradient(partial(conv, rhs_dilation=(2, 1))), IMAGE[:, :3], FILTERS),
    "transposed conv": (
        partial(conv, padding=((3, -1), (0, 4)), lhs_dilation=(2, 3), feature_group_count=2),
        *(IMAGE, FILTERS),
    ),
    "batch groups": (partial(conv, batch_group_count=2), IMAGE[:, :3], FILTERS),
    "max pool": (gradient(lambda x: pool(x, -jnp.inf, lax.max)), IMAGE),
    "sum pool": (gradient(lambda x: pool(x, 0.0, lax.add, window_dilation=(1, 1, 2, 1))), IMAGE),
    "any window": (lambda x: pool(x, np.float32(0), jnp.hypot, "VALID"), IMAGE),
    "prefixes": (lambda x: (x.cumsum(0), lax.cummax(x, 1, True), lax.cumlogsumexp(x, 1)), X),
    "arg extremes": (lambda x: (x.argmax(1), x.argmin(0), (x > 0).any(0), x.max()), ODD),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x, descending=True), lax.top_k(x, 3)), ODD),
    "two keys": (lambda n, x: lax.sort((n // 5, x, n), num_keys=2), INTEGERS, X),
    "gather": (lambda x, n: (x[n], x[n[0], :, n[1]], x[:, 1:4, n % 3, ::2]), IMAGE, INTEGERS),
    "batched gather": (lambda x, n: jnp.take_along_axis(x, n, 1), X, INTEGERS),
    "windows": (jax.vmap(lambda x, n: lax.dynamic_slice(x, (n[0],), (3,))), X, INTEGERS),
    "scatter": (
        lambda x, n: (x.at[n[0]].add(1), x.at[:, n[1]].max(0), x.at[n, n].mul(2)),
        X,
        INTEGERS,
    ),
    "slices": (
        lambda x, y: (x.at[1:4, ::2].set(y[:3, :3]), x[::-1, 1::2], x.at[2].subtract(y[0])),
        X,
        Y,
    ),
    "update": (
        lambda x, n: lax.dynamic_update_slice(x, x[:2, :3], (n[0, 0], n[0, 1])),
        X,
        INTEGERS,
    ),
    "pad": (lambda x: lax.pad(x, np.float32(3), [(1, -2, 1), (-1, 2, 0)]), X),
    "while": (halve_until_small, X),
    "switch": (jax.vmap(lambda x, n: lax.switch(n[0], [jnp.sin, abs, jnp.exp], x)), X, INTEGERS),
    "cond": (lambda x, n: lax.switch(n[0, 0] % 3, [jnp.sin, abs, jnp.exp], x), X, INTEGERS),
    "backward scan": (lambda x: lax.scan(lambda s, r: (s * r, s + r), x[0], x, reverse=True), X),
    "fori": (lambda x: lax.fori_loop(2, 5, lambda i, s: s.at[i].add(s[i - 1]), x), X),
    "random": (lambda n: jax.random.normal(jax.random.key(n[0, 0]), (3, 5)), INTEGERS),
    "unused and nested": (
        lambda a, tree: {"b": tree["y"] + 1, "a": tree["x"]},
        X,
        {"y": X, "x": Y},
    ),
}


def exported(function, arguments, batch=None):
    """With a ``batch``, that is the first extent of the last argument."""
    *others, last = arguments
    if batch:
        last = jax.ShapeDtypeStruct(
            (*jax.export.symbolic_shape(batch), *last.shape[1:]), last.dtype
        )
    return jax.export.export(jax.jit(function))(*others, last)


def outputs(model, function, arguments):
    feeds = {f"arg{number}": leaf for number, leaf in enumerate(jax.tree.leaves(arguments))}
    wanted = jax.device_get(jax.tree.leaves(jax.jit(function)(*arguments)))
    return zip(model.run(feeds), wanted, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_an_operation(name):
    function, *arguments = CASES[name]
    for got, wanted in outputs(lamina.compile(exported(function, arguments)), function, arguments):
        np.testing.assert_allclose(got, wanted, 1e-5, 2e-5, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_jaxlib_reads_what_lamina_prints_and_the_reverse(name):
    function, *arguments = CASES[name]
    ir, interpreters = import_module("jaxlib.mlir.ir"), import_module("jax._src.interpreters.mlir")
    module = lamina.import_model(text := exported(function, arguments).mlir_module())
    with interpreters.make_ir_context():
        original = ir.Module.parse(text).operation
        generic = lamina.import_model(original.get_asm(print_generic_op_form=True))
        for ours in (module, generic):
            for printed in (lamina.print_module(ours), lamina.print_module(ours, generic=True)):
                assert ir.Module.parse(printed).operation.get_asm(
                    print_generic_op_form=True
                ) == original.get_asm(print_generic_op_form=True)


SMALL = {"transformer": (3, 7, 24, 1), "conv-net": (3, 10, 8), "lstm": (3, 5, 8)}


@pytest.mark.parametrize("batch", [None, "batch"])
@pytest.mark.parametrize("differentiates", [False, True])
@pytest.mark.parametrize("name", SMALL)
def test_a_model(name, differentiates, batch):
    program = programs.MODELS[name](*SMALL[name])
    function, parameters, x = programs.with_gradient(program) if differentiates else program
    model = lamina.compile(exported(function, (parameters, x), batch))
    for rows in (3, 1) if batch else (3,):
        for got, wanted in outputs(model, function, (parameters, x[:rows])):
            assert relative_error(got, wanted) < 1e-4


def test_arithmetic_on_a_symbolic_dimension():
    def function(x):
        count, noise = x.shape[0], jax.random.uniform(jax.random.key(0), x.shape)
        parts = x[::2], x[1:], x[1::2], x.reshape(-1), x.cumsum(0), jnp.arange(count), x.mean(0)
        return *parts, noise, jnp.sort(x, 0), jnp.pad(x, 1), x[count // 2 :], jnp.eye(count)

    model = lamina.compile(exported(function, (X,), "rows"))
    for rows in (5, 2, 1):
        for got, wanted in outputs(model, function, (X[:rows],)):
            np.testing.assert_allclose(got, wanted, 1e-5, 1e-6, strict=True)
    with pytest.raises(lamina.InputError, match="rows"):
        model(X[:0])


def test_composites_and_attention_are_recognised():
    function, *arguments = programs.transformer(*SMALL["transformer"])
    module = lamina.import_model(exported(function, arguments))
    lamina.run_pipeline(module, "lamina-simplify,lamina-layout")
    assert {"nn.attention", "nn.gelu", "nn.layer_norm"} <= {op.name for op in module.walk()}


def test_a_scan_stacks_its_rows():
    function, *arguments = programs.with_gradient(programs.lstm(*SMALL["lstm"]))
    module = lamina.import_model(exported(function, arguments))
    lamina.run_pipeline(module, "stablehlo-to-nn")
    assert "nn.update_slice" not in {op.name for op in module.walk()}


def test_all_that_is_unsupported_is_named_at_once():
    program = exported(lambda x: (jnp.fft.fft(x).real, jnp.linalg.cholesky(x @ x.T)), (X,))
    with pytest.raises(lamina.UnsupportedError) as error:
        lamina.compile(program)
    assert all(x in str(error.value) for x in ("stablehlo.fft", "complex<f32>", "call @lapack"))

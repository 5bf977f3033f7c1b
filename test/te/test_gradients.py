"""Gradients of formulas against finite differences in float64, and how tight they are."""

import lamina
import numpy as np
import pytest
from formula_checks import (
    arrays,
    assert_close,
    automatic,
    convolution,
    interpreted,
    layer_norm,
    matmul,
    operations,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from lamina import InvalidModelError, te
from lamina.core.index import product
from lamina.dialects.common.scalar import FUNCTIONS
from lamina.dialects.te import terms
from lamina.te.expressions import apply


def real(*shape, name="x"):
    return te.placeholder(shape, "float64", name)


def check_derivative(inputs, output, values, **dims):
    """Gives the gradients and their head, once each has matched a central difference."""
    head = real(*output.shape, name=f"head{len(inputs)}")
    gradients = lamina.differentiate(output, inputs, head).result
    (seed,), directions = arrays(head, seed=len(inputs), **dims), arrays(*inputs, seed=9, **dims)
    found = interpreted([*inputs, head], gradients, [*values, seed])
    raised = interpreted([*inputs, head], gradients, [*values, seed], "nn-raise-formulas")
    for number, direction in enumerate(directions):
        moved = (
            [x + h * direction if n == number else x for n, x in enumerate(values)]
            for h in (1e-6, -1e-6)
        )
        ahead, behind = ((interpreted(inputs, [output], x)[0] * seed).sum() for x in moved)
        assert (found[number] * direction).sum() == pytest.approx(
            (ahead - behind) / 2e-6, 1e-6, 1e-6
        )
        assert_close(raised[number], found[number])
    return gradients, head, seed


def check_twice(inputs, output, values=None, **dims):
    values = values or arrays(*inputs, **dims)
    gradients, head, seed = check_derivative(inputs, output, values, **dims)
    for gradient in gradients:
        check_derivative([*inputs, head], gradient, [*values, seed], **dims)


@pytest.mark.parametrize("function", [name for name, f in FUNCTIONS.items() if f.partials])
def test_every_scalar_rule(function):
    operands = [real(5, name=name) for name in "ab"[: FUNCTIONS[function].arity]]
    y = te.compute((5,), lambda i: apply(function, *(x[i] for x in operands)) ** 2)
    is_partial = function in ("log", "sqrt", "pow")
    check_twice(operands, y, [abs(x) + 0.5 if is_partial else x for x in arrays(*operands)])


K, L = te.reduce_axis((0, 3), "k"), te.reduce_axis((0, 4), "l")
ORDER = te.ops.asarray([4, -1, 0, 4])

FORMULAS = {
    "transpose": ((6, 5), lambda x, i, j: x[j, i] ** 2),
    "broadcast": ((4, 3), lambda x, i, j: te.sin(x[i, 0]) * x[2, j]),
    "diagonal": ((5,), lambda x, i: x[i, i] * x[4 - i, i + 1]),
    "strided": ((2, 2), lambda x, i, j: te.exp(x[3 * i + 1, 5 - 2 * j])),
    "reshape": ((10, 3), lambda x, i, j: x[(3 * i + j) // 6, (3 * i + j) % 6] ** 2),
    "repeat": ((14, 11), lambda x, i, j: x[i // 3, (j + 1) // 2] ** 3),
    "roll": ((5, 6), lambda x, i, j: x[(i + 2) % 5, (i + j) % 6] * x[i, j]),
    "clamped": ((8,), lambda x, i: x[te.minimum(te.maximum(i - 1, 0), 4), 1] ** 2),
    "squares": ((3,), lambda x, i: x[i * i, i] ** 2),
    "branches": (
        (9, 6),
        lambda x, i, j: te.if_then_else(te.all(i < 5, j > i), x[i, j] ** 2, x[i // 2, j] ** 3),
    ),
    "select": ((5, 6), lambda x, i, j: te.if_then_else(x[i, j] > 0, te.log(x[i, j]), x[i, j] ** 2)),
    "gather": ((4, 6), lambda x, i, j: x[ORDER[i], j] ** 2),
    "maximum": ((3, 2), lambda x, i, j: te.max(x[i + K, 2 * j + L], axis=[K, L]) ** 2),
    "minimum": ((5,), lambda x, i: te.min(x[i, K] * x[i, K + 1], axis=K)),
    "product": ((5,), lambda x, i: te.prod(x[i, L], axis=L)),
    "epilogue": ((5, 6), lambda x, i, j: te.tanh(te.sum(x[i, K] * x[K, j], axis=K))),
    "nested": (
        (2,),
        lambda x, i: te.sum(te.exp(te.sum(x[i + K, L], axis=L) / 4) * x[K, i], axis=K),
    ),
    "sum in a branch": (
        (7,),
        lambda x, i: te.if_then_else(i < 3, te.sum(x[i + K, 0], axis=K) ** 2, x[i - 3, 1]),
    ),
    "coprime steps": ((2,), lambda x, i: te.sum(te.cos(x[0, 3 * i + 2 * (K // 2)]), axis=K)),
    "scalar": ((), lambda x: te.sum(x[K, L] ** 3, axis=[K, L])),
}


@pytest.mark.parametrize("case", FORMULAS)
def test_indices_and_reductions(case):
    (shape, element), x = FORMULAS[case], real(5, 6)
    check_twice([x], te.compute(shape, lambda *at: element(x, *at)))


@pytest.mark.parametrize(
    "geometry",
    [
        {},
        {"stride": 2},
        {"stride": 2, "padded_inline": True},
        {"stride": 3, "dilation": 2},
        {"stride": 4},
        {"dilation": 2, "groups": 2},
    ],
    ids=str,
)
def test_convolutions(geometry):
    x, w, y = convolution(dtype="float64", **geometry)
    check_twice([x, w], y)


@pytest.mark.slow
def test_open_extents():
    rows, depth = te.var("rows"), te.var("depth")
    x, gain, y = layer_norm(rows, depth, "float64")
    check_twice([x, gain], y, rows=3, depth=5)
    flat = te.compute((rows * depth,), lambda i: x[i // depth, i % depth] ** 2)
    check_derivative(
        [x],
        te.compute(x.shape, lambda i, j: flat[i * depth + j]),
        arrays(x, rows=3, depth=5),
        rows=3,
        depth=5,
    )


def test_coupled_indices_over_open_extents():
    n = te.var("n")
    x = real(n, n)
    check_twice([x], te.compute((n // 4, n // 4), lambda i, j: x[2 * i + j, i + 3 * j] ** 2), n=9)


def test_operations_on_whole_tensors():
    x, w = real(2, 5, 4), real(4, 3, name="w")
    y = te.ops.cumsum(te.ops.softmax(te.ops.gelu(x @ w), 1), 2)
    check_twice([x, w], te.ops.concatenate([y, te.ops.mean(y, 1, keepdims=True)], 1))


@st.composite
def indices(draw, variables):
    """An index into an axis of 7."""
    total = sum(draw(st.integers(-3, 4)) * x for x in variables) + draw(st.integers(-2, 6))
    form = draw(st.sampled_from(["plain", "plain", "floordiv", "mod"]))
    divisor = draw(st.integers(2, 5))
    return {"plain": total, "floordiv": total // divisor, "mod": total % divisor}[form]


@settings(max_examples=25)
@given(st.data())
def test_any_index_is_inverted_exactly(data):
    x, w = real(7, 7), real(3, 4, name="w")

    def element(i, j):
        a, b = (
            data.draw(indices(data.draw(st.sampled_from([[i, K], [j, L], [i, j, K], [K, L]]))))
            for _ in "ab"
        )
        seen = te.if_then_else(te.all(a >= 0, a < 7, b >= 0, b < 7), x[a, b], 0)
        return te.sum(seen * w[K, L], axis=[K, L])

    y, values = te.compute((4, 5), element), arrays(x, w)
    assert_close(
        interpreted([x, w], [y], values, "nn-raise-formulas")[0],
        interpreted([x, w], [y], values)[0],
    )
    check_derivative([x, w], y, values)


def terms_summed(tensor):
    (total,) = terms.reductions(*tensor.op.expressions)
    return product(dict(total.axes).values())


def test_gradients_are_tight_products_again():
    a, b, c = matmul()
    dc = te.placeholder(c.shape, name="dc")
    gradients = lamina.differentiate(c, [a, b], dc).result
    assert [terms_summed(x) for x in gradients] == [37, 13]
    assert operations([a, b, dc], gradients).count("nn.matmul") == 2
    automatic([a, b, dc], gradients, arrays(a, b, dc))


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(("stride", "taps"), [(1, 9), (2, 4), (3, 1)])
def test_a_strided_convolution_sums_only_the_taps_that_land(stride, taps, inline):
    x, w, y = convolution(stride, padded_inline=inline)
    dy = te.placeholder(y.shape, name="dy")
    found = lamina.differentiate(y, [x, w], dy)
    assert terms_summed(found.adjoints[y.op.input_tensors[0]]) == 3 * taps
    names = operations([x, w, dy], found.result)
    assert names.count("nn.conv") + names.count("nn.matmul") == (5 if stride == 2 else 2)
    if stride == 2:  # Its four phases have 4, 2, 2 and 1 taps.
        automatic([x, w, dy], found.result, arrays(x, w, dy))


def test_the_gradient_of_a_lookup_is_a_scatter():
    table, ids = te.placeholder((50, 6), name="table"), te.placeholder((2, 4), "int32", "ids")
    y = te.compute((2, 4, 6), lambda b, t, j: table[ids[b, t], j])
    dy = te.placeholder(y.shape, name="dy")
    gradients = lamina.differentiate(y, [table], dy).result
    assert "nn.scatter" in operations([ids, dy], gradients)
    automatic([ids, dy], gradients, [np.array([[3, -1, 3, 0]] * 2, np.int32), *arrays(dy)])


def test_the_gradient_of_a_lookup_refuses_an_index_out_of_range():
    table, ids, head = real(5), te.placeholder((2,), "int32", "ids"), real(2, name="head")
    gradients = lamina.differentiate(te.ops.take(table, ids), [table], head).result
    with pytest.raises(lamina.InputError, match="index 5 is out of range"):
        lamina.compile(te.to_module([ids, head], gradients))([0, 5], np.ones(2))


def test_a_norm_of_zeros_and_an_unselected_value_have_no_gradient():
    x = real(2, 4)
    norm = te.compute((2,), lambda i: te.sqrt(te.sum(x[i, L] * x[i, L], axis=L)))
    entropy = te.ops.where(x > 0, x * te.ops.log(x), 0.0)
    for y, slope in ((norm, 0.5), (entropy, 1)):
        (dx,) = lamina.differentiate(y, [x], te.ops.ones(y.shape, "float64"))
        (found,) = interpreted([x], [dx], [np.array([[0.0] * 4, [1.0] * 4])])
        assert found.tolist() == [[0] * 4, [slope] * 4]


@pytest.mark.parametrize(("count", "taps", "stride"), [(6, 3, 1), (2, 7, 1), (4, 3, 2), (3, 5, 3)])
def test_a_nan_in_the_head_reaches_only_its_own_window(count, taps, stride):
    x, w, r = real((count - 1) * stride + taps), real(taps, name="w"), te.reduce_axis((0, taps))
    y = te.compute((count,), lambda i: te.sum(x[i * stride + r] * w[r], axis=r))
    (dx,) = lamina.differentiate(y, [x], head := real(count, name="head"))
    (found,) = interpreted([w, head], [dx], [np.ones(taps), np.r_[np.nan, np.ones(count - 1)]])
    assert np.flatnonzero(np.isnan(found)).tolist() == list(range(taps))


def test_no_head_gives_jacobians_and_a_longer_head_a_prefix():
    a, b, c = matmul(2, 3, 4, "float64")
    A, B = arrays(a, b)
    da, db = lamina.differentiate(c)
    assert (da.shape, db.shape) == ((2, 4, 2, 3), (2, 4, 3, 4))
    assert_close(interpreted([a, b], [da], [A, B])[0], np.einsum("ip,kj->ijpk", np.eye(2), B))
    head = real(5, 2, 4, name="head")
    (H,) = arrays(head)
    assert_close(
        interpreted([a, b, head], lamina.differentiate(c, a, head).result, [A, B, H])[0], H @ B.T
    )


def test_ties_share_a_gradient_and_zeros_spoil_no_product():
    x = real(2, 4)
    X = np.array([[3, 1, 3, 0], [0, 2, 0, 5]], float)
    for kind, expected in (
        (te.max, [[0.5, 0, 0.5, 0], [0, 0, 0, 1]]),
        (te.prod, [[0, 0, 0, 9], [0] * 4]),
    ):
        y = te.compute((2,), lambda i, kind=kind: kind(x[i, L], axis=L))
        (dx,) = lamina.differentiate(y, [x], te.ops.ones((2,), "float64"))
        assert interpreted([x], [dx], [X])[0].tolist() == expected


def test_casts_pass_gradients_between_floats_only():
    x, head = real(3), te.placeholder((3,), name="head")
    y = te.compute((3,), lambda i: x[i].astype("float32") * 2 + x[i].astype("int32"))
    (dx,) = lamina.differentiate(y, [x], head)
    assert interpreted([x, head], [dx], [np.ones(3), np.ones(3, "f")])[0].tolist() == [2, 2, 2]


def test_adjoints_summands_and_inputs_that_are_not_reached():
    x, unused, head = real(3), real(2, name="unused"), real(3, name="head")
    u = te.ops.exp(x)
    y = u * x
    found = lamina.differentiate(y, [x, unused, y], head)
    assert found.adjoints[y] is head
    assert set(found.adjoint_summands[x]) == {u, y}
    X, U, H = values = arrays(x, unused, head)
    results = interpreted([x, unused, head], [*found, found.adjoints[u]], values)
    for result, expected in zip(results, [H * np.exp(X) * (1 + X), 0 * U, H, H * X], strict=True):
        assert_close(result, expected)


def test_override_and_fdiff_replace_rules():
    x, head, seen = real(3), real(3, name="head"), []
    rounded = te.ops.round(x * 2)
    y = rounded * 5

    def straight_through(tensor, deps, head, attrs, placeholders):
        seen.append((tensor, deps, attrs, placeholders))
        return [head]

    options = {
        "ad_attrs": {"a": 1},
        "new_pld_array": [],
        "override": {rounded: ([x], straight_through)},
    }
    (overridden,) = lamina.differentiate(y, [x], head, **options)
    (doubled,) = lamina.differentiate(y, [x], head, fdiff=lambda out, inp, head, *_: head * 2)
    results = interpreted([x, head], [overridden, doubled], [np.zeros(3), np.ones(3)])
    assert [x.tolist() for x in results] == [[5] * 3, [8] * 3]
    assert seen == [(rounded, [x], {"a": 1}, [])]


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("the head must give float64 of shape", {"head": real(4)}),
        ("not of a floating-point type", {"inputs": [te.placeholder((3,), "int32")]}),
        ("expected a te tensor", {"inputs": [3]}),
        ("the rule of exp must give", {"fdiff": lambda *_: real(7)}),
    ],
)
def test_wrong_arguments_are_refused(message, arguments):
    with pytest.raises(InvalidModelError, match=message):
        lamina.differentiate(te.ops.exp(real(3)), **arguments)


def test_variables_come_back_output_first():
    lamina.register_variables("layer", "in", "out")
    assert lamina.autodiff.get_variables("layer") == ["out", "in"]
    with pytest.raises(InvalidModelError, match="did you mean 'layer'"):
        lamina.get_variables("layers")

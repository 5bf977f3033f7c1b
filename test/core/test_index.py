"""Every simplification and proof about indices, against enumeration."""

import itertools
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lamina.core import index
from lamina.core.index import evaluate, symbol, var
from lamina.core.index_syntax import IndexSyntaxError, parse_index, symbol_name

N, M = symbol("n"), symbol("m")
NAMES = {"n": N, "m": M, "i": var("i", 6), "j": var("j", N)}
POINTS = [
    {"n": n, "m": m, "i": i, "j": j}
    for n, m, i in itertools.product([1, 2, 4, 7], [0, 1, 5], range(6))
    for j in range(n)
]
FUNCTIONS = {  # On indices, and on plain integers.
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "min": (index.minimum, min),
    "max": (index.maximum, max),
    "//": (index.floordiv, operator.floordiv),
    "%": (index.mod, operator.mod),
}


def trees(names):
    divisors = st.sampled_from([1, 2, 3, 4, 6, 12, "n", ("*", "n", 2), ("+", "m", 1)])
    return st.recursive(
        st.sampled_from(names) | st.integers(-7, 12),
        lambda inner: (
            st.tuples(st.sampled_from(["+", "+", "-", "*", "min", "max"]), inner, inner)
            | st.tuples(st.just("+"), st.tuples(st.just("*"), inner, divisors), inner)
            | st.tuples(st.sampled_from(["//", "%"]), inner, divisors)
        ),
        max_leaves=6,
    )


TREES = trees(list(NAMES))
thorough = settings(max_examples=300)


def test_an_evaluator_agrees_with_evaluate():
    odd = symbol("values")
    indices = [7, -N * M + 3, index.minimum(N, M // 2) % (M + 1), (N - 9) // M * odd, odd]
    run = index.evaluator(indices)
    for point in (point | {"values": 3} for point in POINTS):
        assert run(point) == [evaluate(x, point) for x in indices]


def build(tree):
    if isinstance(tree, tuple):
        return FUNCTIONS[tree[0]][0](build(tree[1]), build(tree[2]))
    return NAMES.get(tree, tree)


def compute(tree, point):
    if isinstance(tree, tuple):
        return FUNCTIONS[tree[0]][1](compute(tree[1], point), compute(tree[2], point))
    return point.get(tree, tree)


@thorough
@given(TREES)
def test_simplification_keeps_the_value(tree):
    e = build(tree)
    joined = index.recombine(e)
    for point in POINTS:
        assert evaluate(e, point) == evaluate(joined, point) == compute(tree, point)


@thorough
@given(TREES)
def test_proofs_and_bounds_hold(tree):
    e = build(tree)
    span = index.bounds(e)
    for point in POINTS:
        value = compute(tree, point)
        assert value >= 0 or not index.is_nonnegative(e)
        assert span is None or evaluate(span[0], point) <= value <= evaluate(span[1], point)


@given(trees(["n", "m"]), trees(["i", "j"]))
def test_substitution_is_composition(outer, inner):
    replacement = ("max", inner, 0)
    e = index.substitute(build(outer), {"m": build(replacement)})
    for point in POINTS:
        assert evaluate(e, point) == compute(outer, point | {"m": compute(replacement, point)})


@thorough
@given(trees(["n", "m"]))
def test_text_reads_back_as_the_same_expression(tree):
    text = str(e := build(tree))
    assert parse_index(text) == (e, len(text))


def test_what_lowering_relies_on_simplifies():
    i, j, k = var("i", N), var("j", 12), var("k", 64)
    assert (i * 768 + j * 64 + k) // 768 == i
    assert (i * 768 + j * 64 + k) % 768 // 64 == j
    assert (N * M * 6) // (M * 2) == N * 3
    assert index.recombine(i // 8 * 8 + i % 8) == i
    assert index.minimum(i, N) == i
    assert index.is_nonnegative(index.ceildiv(N, 8) * 8 - N)


def test_an_open_dimension_may_be_zero():
    assert not index.is_nonnegative(N - 1)
    assert evaluate(index.floordiv(M, N), {"m": 0, "n": 0}) == 0


@pytest.mark.parametrize(
    ("text", "message", "position"),
    [
        ("n + ", "expected an integer expression", 4),
        ("min(n 1)", "expected ','", 6),
        ("n mod 0", "a divisor must be positive, got 0", 5),
    ],
)
def test_a_syntax_error_has_its_place(text, message, position):
    with pytest.raises(IndexSyntaxError, match=message) as caught:
        parse_index(text)
    assert caught.value.position == position


@pytest.mark.parametrize("wanted", ["batch size", "mod", "i0", "2x", "", "s0 + 1", "größe"])
def test_any_dimension_name_becomes_a_symbol(wanted):
    name = symbol_name(wanted)
    assert parse_index(name) == (symbol(name), len(name))

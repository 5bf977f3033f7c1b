"""What goes into and comes out of a model."""

import numpy as np
from onnx import numpy_helper


def an_initializer_can_be_a_default(g):
    value = g.normal(4)
    replaced, kept = g.weight(value, "replaced"), g.weight(value, "kept")
    g.declare(kept, np.float32, [4])
    g.input(g.normal(4), replaced)
    return [g.Sub(g.Mul(g.random_input(3, 4), g.Exp(replaced)), g.Exp(kept))]


def a_default_is_not_folded_into_weights(g):
    weight = g.weight(g.normal(3, 5), "weight")
    g.input(g.normal(3, 5), weight)
    return [g.Mul(g.MatMul(g.random_input(2, 3), weight), 0.5)]


def names_that_are_not_identifiers(g):
    total = g.weight(g.normal(3), "7")
    names = ["a:0", "a.0", "a_0", "a 0", "%0", "@main", "int", "名前", "back\\slash", "two\nlines"]
    for number, name in enumerate(names):
        total = g.Sub(g.input(g.normal(3), name), total, outputs=[str(number + 8)], name=name)
    return [g.Abs(total, outputs=['"quoted"']), g.Neg(total, outputs=["func.return"])]


def dimension_names_that_are_not_identifiers(g):
    names = ["batch size", "batch_size", "i0", "mod", "n + 1"]
    return [g.Neg(g.input(g.normal(n), shape=[name])) for n, name in enumerate(names, 2)]


def outputs_that_need_no_computing(g):
    x, weight = g.random_input(3, 2), g.weight(g.normal(2))
    g.input(g.normal(7), "ignored")
    inner = g.Mul(x, weight)
    twins = [g.Tanh(inner), g.Tanh(inner)]
    views = [g.Identity(x), g.Reshape(x, [6]), g.Reshape(twins[0], [2, 3]), g.Dropout(inner)]
    return [*twins, inner, *views, x, weight, g.Neg(weight), g.Shape(x)]


def a_model_without_inputs(g):
    return [g.Add(g.Range(1, 8, 3), g.ConstantOfShape([2, 1], value=_int64_tensor(5)))]


def _int64_tensor(value):
    return numpy_helper.from_array(np.array([value]))


def a_value_outlives_its_other_readers(g):
    """Writing over a buffer at its last read but one would corrupt the sum at the end."""
    early = g.MatMul(g.random_input(5, 5), g.normal(5, 5))
    late = view = g.Reshape(early, [1, 5, 5])
    for _ in range(3):
        late = g.Tanh(g.MatMul(late, g.normal(5, 5)))
    return [g.Add(late, g.Transpose(view, perm=[0, 2, 1]))]


def feeds_are_views(g):
    fortran = g.input(np.asfortranarray(g.normal(3, 5)))
    every_other = g.input(g.normal(6, 5)[::-2, ::-1])
    one_row = g.input(np.broadcast_to(g.normal(2), (5, 2)))
    return [g.MatMul(g.Mul(fortran, every_other), one_row)]


def scalars_and_booleans(g):
    flag, number = g.input(True), g.input(2.5)
    flags = g.input([[True, False, True], [False, False, True]])
    return [g.Where(flag, number, 0.0), g.Xor(flags, flag), g.Transpose(g.Not(flags))]

"""Operations of a user's dialect, which a lit test cannot define."""

import numpy as np
import pytest
from lamina.dialects.context import make_context
from lamina.dialects.entry import guards_of, main_function
from lamina.dialects.interpreter import interpret_module
from lamina.dialects.text import parse_module, print_module
from lamina.errors import InvalidModelError
from lamina.passes.nn.simplify.decompose import DecomposePass
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def

TEXT = """
!vector = tensor<?xf32, #nn.indices<[n]>>
func.func @main(%x: !vector) -> !vector {
  %y = "user.op"(%x) : (!vector) -> !vector loc("mine")
  func.return %y : !vector
}
"""


def decomposed(expression):
    @irdl_op_definition
    class UserOp(IRDLOperation):
        name = "user.op"
        input = operand_def()
        result = result_def()
        decompose = expression

    context = make_context()
    context.load_op(UserOp)
    module = parse_module(TEXT, context=context)
    DecomposePass().apply(context, module)
    return module


def test_a_users_operation_becomes_nn():
    module = decomposed(lambda op, x: x / (1 + abs(x)))
    assert "user.op" not in print_module(module)
    assert print_module(module).count('loc("mine")') == 4
    assert interpret_module(module, {"x": np.float32([1, -3])})[0].tolist() == [0.5, -0.75]


def test_what_a_decomposition_assumes_becomes_a_guard():
    module = decomposed(lambda op, x: x.assume_shape([4]).assume_shape(x.shape))
    assert sorted(map(str, guards_of(main_function(module)))) == ["-n + 4", "n - 4"]


def itself(op, x):
    x.graph.insert(again := op.clone())
    return x.graph(again.result)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (lambda op, x: x < 0, r"decomposes into i1\[n\]"),
        (lambda op, x: ~x, "not is not defined on float32"),
        (itself, "its decomposition contains itself"),
    ],
)
def test_a_wrong_decomposition_names_its_node(expression, message):
    with pytest.raises(InvalidModelError, match=f"node 'mine': user.op: {message}"):
        decomposed(expression)

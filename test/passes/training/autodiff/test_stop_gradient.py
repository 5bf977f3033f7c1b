import lamina
import numpy as np

X = np.float32([0.5, -2, 3])
CUBE = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %held = nn.stop_gradient %x : tensor<3xf32>
  %square = nn.mul %x, %x : tensor<3xf32>
  %y = nn.mul %square, %held : tensor<3xf32>
  func.return %y : tensor<3xf32>
}"""


def test_it_holds_in_a_second_derivative_and_through_text(tmp_path):
    lamina.save_module(lamina.grad(CUBE, "x"), tmp_path / "first.mlir")
    second = lamina.grad(tmp_path / "first.mlir", "x", of="x.grad")
    for results in (lamina.compile(second)(X), lamina.interpret(second, {"x": X})):
        np.testing.assert_array_equal(results, [X**3, 2 * X**2, 2 * X])


def test_it_holds_under_the_flag_and_inside_a_loop():
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = nn.loop count 2 carry (%h = %x) {
        %held = nn.stop_gradient %h : tensor<3xf32>
        %next = nn.mul %h, %held : tensor<3xf32>
        nn.yield %next
      } : tensor<3xf32>
      func.return %y : tensor<3xf32>
    }"""
    np.testing.assert_array_equal(lamina.compile(text, autodiff=True)(X), [X**4, X**3])


def test_it_hinders_no_rewrite_for_inference():
    module = lamina.import_model("""func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
      %a = nn.transpose %x perm [1, 0] : tensor<3x2xf32>
      %held = nn.stop_gradient %a : tensor<3x2xf32>
      %y = nn.transpose %held perm [1, 0] : tensor<2x3xf32>
      func.return %y : tensor<2x3xf32>
    }""")
    lamina.run_pipeline(module, "lamina-simplify")
    assert [op.name for op in module.walk()] == ["builtin.module", "func.func", "func.return"]


def test_a_second_operand_gets_the_gradient():
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %rounded = nn.round %x : tensor<3xf32>
      %square = nn.mul %x, %x : tensor<3xf32>
      %y = nn.stop_gradient %rounded, %square : tensor<3xf32>
      func.return %y : tensor<3xf32>
    }"""
    np.testing.assert_array_equal(lamina.compile(lamina.grad(text, "x"))(X), [X.round(), 2 * X])

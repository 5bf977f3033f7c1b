"""``lamina-run --check`` names the pass and the kernel that go wrong."""

from pathlib import Path

import onnx
import pytest
from lamina.lowering.cpu import llvm
from lamina.tools import run
from onnx_graphs import OnnxGraph

FAULTY = str(Path(__file__).with_name("extensions") / "faulty.py")


@pytest.fixture
def model(tmp_path):
    """Layout moves the convolutions' axes and a scale is folded, which is no fault."""
    g = OnnxGraph()
    x = g.Conv(g.random_input(1, 3, 9, 11), g.normal(5, 3, 3, 3), name="first")
    early = g.Relu(g.Mul(x, 0.1))
    x = g.Tanh(g.Conv(early, g.normal(5, 5, 1, 3), pads=[0, 1, 0, 1], name="second"), name="act")
    x = g.Conv(x, g.normal(5, 5, 3, 1), pads=[1, 0, 1, 0], name="third")
    onnx.save(g.model(g.Add(x, early)), path := tmp_path / "model.onnx")
    return str(path)


def blame(capsys, model, *flags):
    assert run.main([model, "--check", *flags]) == 1
    _, *lines = capsys.readouterr().err.splitlines()
    return [line.strip() for line in lines]


@pytest.mark.parametrize("place", ["after:import", "before:fuse"])
def test_a_wrong_rewrite(model, capsys, place):
    step, kernel = blame(capsys, model, "--load", FAULTY, "--insert-pass", f"{place}=cse,drop-tanh")
    assert step == "first wrong pass: drop-tanh"
    # The product is right, so the fault first shows in the kernel that reads it.
    assert kernel.startswith("first wrong kernel: @") and "'third'" in kernel


def test_a_wrong_plan(model, capsys):
    flags = "--load", FAULTY, "--insert-pass", "after:plan=overlap-buffers"
    step, kernel = blame(capsys, model, *flags)
    assert step == "first wrong pass: overlap-buffers"
    assert "'third'" in kernel


def test_wrong_loops(model, capsys):
    flags = "--load", FAULTY, "--insert-pass", "after:loops=invert-divisions", "-O0"
    step, kernel = blame(capsys, model, *flags)
    assert step == "first wrong pass: invert-divisions"
    assert kernel == "first wrong kernel: @tanh, which computes 'act'"


def test_wrong_machine_code(model, capsys, monkeypatch, tmp_path):
    from lamina.dialects import nn

    def miscompile(kernel, *args, **keywords):
        kernel = kernel.clone()
        for tanh in [op for op in kernel.walk() if isinstance(op, nn.TanhOp)]:
            tanh.result.replace_all_uses_with(tanh.operands[0])
        return compile_kernel(kernel, *args, **keywords)

    compile_kernel = llvm.compile_kernel
    monkeypatch.setattr(llvm, "compile_kernel", miscompile)
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path / "cache"))
    step, kernel = blame(capsys, model)
    assert step == "the interpreter agrees after every pass, so the compiled code is at fault"
    assert "'act'" in kernel


def test_gradients_are_checked_too(model, capsys):
    assert run.main([model, "--check", "-fautodiff"]) == 0
    assert "x0.grad" in capsys.readouterr().out


DIFFERENCES = """func.func @main(%x: tensor<9xf32>, %y: tensor<9xf32>)
    -> (tensor<9xf32> {nn.name = "lamina.written.x"}) {
  %new = linalg.sub ins(%x, %y : tensor<9xf32>, tensor<9xf32>) outs(%y : tensor<9xf32>)
    -> tensor<9xf32>
  return %new : tensor<9xf32> }"""


@pytest.mark.parametrize(
    ("limit", "reference"), [(1000, "the interpreter"), (10, "the loops compiled at O0")]
)
def test_a_written_input(tmp_path, capsys, monkeypatch, limit, reference):
    monkeypatch.setattr("lamina.driver.check.blame.MOST_INTERPRETED", limit)
    (path := tmp_path / "loops.mlir").write_text(DIFFERENCES)
    assert run.main([str(path), "--check"]) == 0
    assert f"check: agrees with {reference} to 0.0e+00" in capsys.readouterr().out
    flags = "--load", FAULTY, "--insert-pass", "after:import=swap-subtractions"
    assert blame(capsys, str(path), *flags)[0] == "first wrong pass: swap-subtractions"

"""What lamina-run offers to someone who tries a pass."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lamina.tools import comparison, run
from sample_models import perceptron, saved

EXTENSIONS = Path(__file__).parent / "extensions"
QUICK_GELU = Path(__file__).parents[2] / "examples/quick_gelu.py"
T = "tensor<3xf32>"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(comparison, "_ROUND_SECONDS", 0)
    saved(perceptron(), tmp_path)


def test_compare_reports_speed_error_and_kernels(capsys):
    flags = f"--load {QUICK_GELU} --insert-pass before:layout=quick-gelu --compare --html c.html"
    assert run.main(["model.onnx", *flags.split()]) == 0
    _, speed, error, kernels, removed, added = capsys.readouterr().out.splitlines()
    assert re.match(r"speed: [\d.]+ times as fast with the passes .* in \d+ rounds", speed)
    assert 1e-4 < float(re.match(r"output 'y': differs by (\S+)", error)[1]) < 0.05
    assert kernels.startswith("kernels: 1 removed, 1 added")
    assert removed.startswith("  - @matmul_gelu: 1 launch") and "hidden" in added
    page = Path("c.html").read_text()
    assert re.search(r'"line removed">[^/]*nn.erf', page)
    assert re.search(r'"line added">[^/]*nn.exp', page)


@pytest.mark.parametrize("place", ["after:import", "after:loops"])
def test_compare_of_a_pass_that_does_nothing(capsys, place):
    assert run.main(["model.onnx", "--insert-pass", f"{place}=func-inline", "--compare"]) == 0
    assert "output 'y': is the same\nkernels: none of" in capsys.readouterr().out


def test_compare_alternates():
    calls = []
    rounds = comparison._rounds(lambda: calls.append("a") or 3, lambda: calls.append("b") or 2)
    assert "".join(calls) == "abba" * 8
    assert comparison.Comparison(rounds, {}, [], [], 0).speed.startswith("1.50 times as fast")


def test_the_page_keeps_names_as_text():
    Path("a<b>.mlir").write_text(f"""func.func @main(%x: {T}) -> ({T} {{nn.name = "<i>"}}) {{
      %y = nn.tanh %x : {T} loc("<script>")
      %z = nn.exp %y : {T}
      func.return %z : {T} }}""")
    flags = f"--load {EXTENSIONS}/faulty.py --insert-pass after:import=drop-tanh --compare"
    assert run.main(["a<b>.mlir", *flags.split(), "--html", "c.html"]) == 0
    page = Path("c.html").read_text()
    assert [x for x in ("b", "i", "script") if f"<{x}>" in page or f"&lt;{x}&gt;" not in page] == []


def test_compare_needs_passes(capsys):
    with pytest.raises(SystemExit):
        run.main(["model.onnx", "--compare"])
    assert "--insert-pass" in capsys.readouterr().err


@pytest.mark.parametrize("place", ["after:import", "before:layout"])
def test_only_an_inserted_pass_lowers_an_operation(capsys, place):
    Path("m.mlir").write_text(f"""func.func @main(%x: {T}) -> {T} {{
      %y = "bare.double"(%x) : ({T}) -> {T}
      %z = nn.tanh %y : {T}
      func.return %z : {T} }}""")
    loads = [f"--load={EXTENSIONS / x}.py" for x in ("lowered_by_pass", "faulty")]
    command = ["m.mlir", *loads, f"--insert-pass={place}=lower-double"]
    assert run.main([*command, "--check"]) == 0
    assert "agrees with the interpreter" in capsys.readouterr().out
    command.insert(1, f"--insert-pass={place}=drop-tanh")
    assert run.main([*command, "--check"]) == 1
    assert "first wrong pass: drop-tanh" in capsys.readouterr().err
    assert run.main([*command, "--compare"]) == 0
    assert "output 'out0': differs by" in capsys.readouterr().out


def test_remarks_come_once_even_for_a_cached_model(capsys):
    for flags in ([], ["--remarks", "--check"]):
        assert run.main(["model.onnx", *flags]) == 0
    assert capsys.readouterr().err.count("remark: node 'hidden': nn.gelu: not fused") == 1


ENDLESS = """func.func @main(%a: memref<1xi32>) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %true = arith.constant true
  scf.while : () -> () {
    scf.condition(%true)
  } do {
    %x = memref.load %a[%c0] : memref<1xi32>
    %y = arith.addi %x, %one : i32
    memref.store %y, %a[%c0] : memref<1xi32>
    scf.yield
  }
  return
}"""
ANNOUNCING = """import sys, threading
from lamina import Model
from lamina.tools import interruption, run
interruption.GRACE_SECONDS = 0.05
def announced(*args, original=Model.run):
    threading.Timer(0.1, lambda: print("running", flush=True)).start()
    return original(*args)
Model.run = announced
sys.exit(run.main(["endless.mlir"]))"""


def test_an_endless_loop_can_be_interrupted():
    Path("endless.mlir").write_text(ENDLESS)

    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [sys.executable, "-c", ANNOUNCING]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=interruptible) as tool:
        try:
            assert tool.stdout.readline() == b"running\n"
            tool.send_signal(signal.SIGINT)
            assert tool.wait(20) == 130
        finally:
            tool.kill()

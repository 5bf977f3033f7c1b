import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import pytest
from lamina.tools import opt, progress, run
from lamina.tools.arrays import relative_error
from sample_models import ADD_EXP, assert_close, perceptron, rows, saved

EXAMPLES = Path(__file__).parents[2] / "examples"
TOOLS = Path(sys.executable).parent


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(perceptron(), tmp_path)
    np.savez("inputs.npz", **rows(3))
    np.save("x.npy", np.asfortranarray(rows(3)["x"]).astype(">f8"))


def assert_right_outputs():
    assert_close([np.load("out.npz")["y"]], lamina.interpret(perceptron(), rows(3)))


@pytest.mark.parametrize("inputs", ["--inputs inputs.npz", "--input x=x.npy"])
def test_inputs_and_outputs(inputs, capsys):
    assert run.main(f"model.onnx {inputs} --output out.npz".split()) == 0
    assert capsys.readouterr().out.startswith("y: float32[3, 7] = [")
    assert_right_outputs()


def test_random_inputs_are_seeded_and_follow_params(capsys):
    for _ in range(2):
        run.main(["model.onnx", "-p", "batch:4"])
    first, second = capsys.readouterr().out.splitlines()
    assert first == second and "[4, 7]" in first


def test_check_bench_and_profile(capsys):
    assert run.main(["model.onnx", "--check", "--bench", "--profile"]) == 0
    output = capsys.readouterr().out
    assert all(word in output for word in ("agrees with the interpreter", "median", "GFLOP/s"))


def test_check_catches_a_wrong_rewrite(capsys):
    source = (EXAMPLES / "fast_gelu.py").read_text()
    edit = 'gelu.approximate = StringAttr("tanh")'
    Path("wrong.py").write_text(
        source.replace(edit, "gelu.result.replace_all_uses_with(gelu.input)")
    )
    flags = ["--load", "wrong.py", "--insert-pass", "after:import=fast-gelu"]
    assert run.main(["model.onnx", "--check", *flags]) == 1
    assert "output 'y' differs from the interpreter's" in capsys.readouterr().err
    assert run.main(["model.onnx", "--check", "-O3", *flags]) == 1
    assert "the limit is 3e-02" in capsys.readouterr().err


def test_a_saved_model_runs(capsys):
    assert run.main(["model.onnx", "--save", "saved"]) == 0
    assert run.main(["saved", "--inputs=inputs.npz", "--output=out.npz", "-exc_mode=no_sink"]) == 0
    assert_right_outputs()
    assert run.main(["saved", "-O0"]) == 1
    assert "already compiled" in capsys.readouterr().err


def test_a_module_from_lamina_opt_runs_after_it_is_moved():
    os.mkdir("here")
    assert opt.main(["model.onnx", "-p", "lamina-fuse", "-o", "here/model.mlir"]) == 0
    os.rename("here", "over thère")
    os.remove("model.onnx")
    assert run.main(["over thère/model.mlir", "--inputs=inputs.npz", "--output=out.npz"]) == 0
    assert_right_outputs()


@pytest.mark.slow
def test_the_tools_pipe_into_each_other():
    command = (
        "lamina-opt model.onnx -p lamina-layout | lamina-opt -O2 "
        "| lamina-run - --inputs inputs.npz --output out.npz"
    )
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command, shell=True, check=True, env=environment, stdout=subprocess.DEVNULL)
    assert_right_outputs()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.onnx", "absent.onnx: cannot read: No such file"),
        (". --check", ".: cannot read: Is a directory"),
        ("model.onnx --input z=x.npy", "no input 'z': the model takes 'x'"),
        ("model.onnx --input x=inputs.npz", "give it as --inputs inputs.npz"),
        ("model.onnx --inputs x.npy", "give it as --input NAME=x.npy"),
        ("model.onnx --inputs model.onnx", "model.onnx: this is not a .npy or .npz file"),
        ("model.onnx --inputs inputs.npz -p batch:2", "must have shape [2, 19], got [3, 19]"),
        ("model.onnx --output no/folder.npz", "no/folder.npz: cannot write"),
        ("model.onnx --device rocm -march sm_80", "sm_80 is for the device 'cuda'"),
        ("model.onnx -format mlir", "model.onnx: byte"),
    ],
)
def test_a_failure_is_one_line_and_exits_1(words, message, capsys):
    assert run.main(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and message in line


@pytest.mark.parametrize("words", ["", "--demo model.onnx", "--demo --save x", "m --input x.npy"])
def test_a_wrong_command_line_exits_2(words):
    with pytest.raises(SystemExit, match="2"):
        run.main(words.split())


def test_progress_shows_only_on_a_terminal(monkeypatch, capsys):
    Path("add.mlir").write_text(ADD_EXP)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    run.main(["add.mlir"])
    assert not capsys.readouterr().err
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as shown:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stderr)
            with progress.progress_display() as display:
                display.working_on("Compiling kernels", 2, 9)
        text = b""
        while b"2/9" not in text and select.select([shown], [], [], 10)[0]:
            text += shown.read(4096)
    assert b"Compiling kernels 2/9" in text


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1.0, 4.5], [1.0, 4.0], 0.125),
        ([np.nan, np.inf, 1.0], [np.nan, np.inf, 2.0], 0.5),
        ([np.nan], [1.0], np.inf),
        ([np.inf], [-np.inf], np.inf),
        ([1000001], [1000000], np.inf),
        ([[1.0]], [1.0], np.inf),
        ([], [], 0),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(np.array(actual), np.array(expected)) == error

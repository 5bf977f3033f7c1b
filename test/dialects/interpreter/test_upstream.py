"""The interpreter prints what upstream's runner prints."""

import subprocess
from pathlib import Path

import lamina
import pytest
from printing_programs import PROGRAMS, expected, text_of
from upstream_mlir import upstream_tool

LOWERING = [
    "convert-elementwise-to-linalg",
    "one-shot-bufferize",
    "convert-linalg-to-loops",
    "scf-forall-to-for",
    "convert-vector-to-scf",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_interpreter_prints(name, capsys):
    assert lamina.interpret(text_of(name), {}) == []
    assert capsys.readouterr().out.splitlines() == expected(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_upstream_prints_the_same(name):
    runner = Path(upstream_tool("mlir-runner"))
    library = min(runner.resolve().parents[1].glob("lib/libmlir_c_runner_utils.*"))
    text = text_of(name)
    for command in (
        [upstream_tool("mlir-opt"), *(f"--{x}" for x in LOWERING)],
        [runner, "--entry-point-result=void", f"--shared-libs={library}"],
    ):
        text = subprocess.check_output(command, input=text, text=True)
    assert text.splitlines() == expected(name)

"""What ``-t linalg`` prints gives our answer: read back by Lamina, and run by upstream's tools."""

import re
import subprocess
from pathlib import Path

import lamina
import numpy as np
import onnx
import pytest
from generated_graphs import assert_close, build
from lamina.tools import opt
from lamina.tools.arrays import random_feeds
from lamina.tools.demo import DEMOS
from sample_models import perceptron, rows
from upstream_mlir import upstream_tool

GRAPHS = ["dense", "strided conv", "attention", "conv into pool", "concat", "gather", "layer norm"]

TO_LLVM = [
    "--one-shot-bufferize=bufferize-function-boundaries",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand",
    "--convert-scf-to-cf",
    "--convert-math-to-libm",
    "--convert-vector-to-llvm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def exported(model, folder, *flags):
    onnx.save(model, folder / "model.onnx")
    path = folder / "linalg.mlir"
    assert opt.main([str(folder / "model.onnx"), "-t", "linalg", "-o", str(path), *flags]) == 0
    return path.read_text()


@pytest.mark.parametrize("name", GRAPHS)
def test_it_reads_back(name, tmp_path):
    model, feeds = build(name)
    text = exported(model, tmp_path)
    assert not re.search(r"\b(nn|te)\.", text)
    assert_close(lamina.interpret(text, feeds), lamina.interpret(model, feeds))


def test_open_dimensions_stay_open(tmp_path):
    model = lamina.compile(exported(perceptron(), tmp_path))
    for count in (1, 5):
        assert_close(model.run(rows(count)), lamina.interpret(perceptron(), rows(count)))


def run_upstream(text, feeds, outputs):
    """Calls the function on constants, and has it print each element of each output."""
    signature = re.search(r"@main\((.*)\) -> \(?(.*?)\)? \{", text)
    takes, gives = (re.findall(r"tensor<[^>]*>", side) for side in signature.groups())
    lines = []
    for n, (type, array) in enumerate(zip(takes, feeds.values(), strict=True)):
        static = re.sub(r"<.*(?=[fi]\d+>)", "<" + "".join(f"{x}x" for x in array.shape), type)
        lines.append(f'%c{n} = arith.constant dense<"0x{array.tobytes().hex()}"> : {static}')
        lines.append(f"%x{n} = tensor.cast %c{n} : {static} to {type}")
    arguments = ", ".join(f"%x{n}" for n in range(len(takes)))
    lines.append(
        f"%y:{len(gives)} = call @main({arguments}) : ({','.join(takes)}) -> ({','.join(gives)})"
    )
    for n, type in enumerate(gives):
        lines.append(f"%u{n} = tensor.cast %y#{n} : {type} to tensor<*xf32>")
        lines.append(f"call @printMemrefF32(%u{n}) : (tensor<*xf32>) -> ()")
    caller = "func.func private @printMemrefF32(tensor<*xf32>)\nfunc.func @go() {\n"
    whole = text.rstrip().removesuffix("}") + caller + "\n".join(lines) + "\nreturn\n}}"
    lowered = subprocess.check_output([upstream_tool("mlir-opt"), *TO_LLVM], input=whole, text=True)
    runner = Path(upstream_tool("mlir-runner")).resolve()
    libraries = ",".join(map(str, runner.parents[1].glob("lib/libmlir_*runner_utils.so*")))
    command = [runner, "-e", "go", "-entry-point-result=void", f"-shared-libs={libraries}"]
    printed = subprocess.check_output(command, input=lowered, text=True)
    parts = (part.partition("data =")[2] for part in printed.split("Unranked")[1:])
    numbers = (np.float32(re.findall(r"[^\s\[\],]+", part)) for part in parts)
    return [x.reshape(like.shape) for x, like in zip(numbers, outputs, strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*DEMOS, *GRAPHS, "open"])
def test_upstream_gets_our_answer(name, tmp_path):
    if name in GRAPHS:
        model, feeds = build(name)
    else:
        model = DEMOS[name]() if name in DEMOS else perceptron()
        feeds = random_feeds(lamina.compile(model).inputs, {"batch": 3})
    ours = lamina.compile(model).run(feeds)
    assert_close(run_upstream(exported(model, tmp_path), feeds, ours), ours)

"""What ``-t linalg`` prints gives our answer: read back by Lamina, and run by upstream's tools."""

import re
import signal
import subprocess
from pathlib import Path

import lamina
import numpy as np
import onnx
import pytest
from generated_graphs import assert_close, build
from lamina.dialects.common.scalar import cast
from lamina.tools import opt
from lamina.tools.arrays import random_feeds
from lamina.tools.demo import DEMOS
from onnx.parser import parse_model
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


def parsed(graph):
    return parse_model(f'<ir_version: 9, opset_import: ["": 19]> g {graph}')


def read_back(text, feeds, outputs):
    signless = {name: x.view(x.dtype.str.replace("u", "i")) for name, x in feeds.items()}
    return lamina.interpret(text, signless)


RUNNERS = [read_back, pytest.param(run_upstream, marks=pytest.mark.slow)]


def assert_integers(run, folder, inputs, node, feeds, expected):
    """The model compares, since upstream prints only six digits."""
    type, n = expected.dtype.name, len(expected)
    model = parsed(
        f"({inputs}, {type}[{n}] wanted) => (float[{n}] y)"
        f"{{ r = {node}  same = Equal(r, wanted)  y = Cast<to = 1>(same) }}"
    )
    feeds = {**feeds, "wanted": expected}
    (same,) = run(exported(model, folder), feeds, [expected])
    assert same.tolist() == [1] * n


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("type", ["int32", "int64", "uint8"])
@pytest.mark.parametrize("node", ["Div(a, b)", "Mod<fmod = 1>(a, b)"])
def test_every_integer_division_has_a_result(node, type, run, tmp_path):
    least = np.iinfo(type).min
    a, b = (np.array(x).astype(type) for x in ([7, least, least, 7, 7], [0, 0, -1, -1, 2]))
    if node.startswith("Div"):
        expected = [0, 0, least, -7 if least else 0, 3]
    else:
        expected = [0, 0, 0, 0 if least else 7, 1]
    inputs = f"{type}[5] a, {type}[5] b"
    assert_integers(run, tmp_path, inputs, node, {"a": a, "b": b}, np.array(expected, type))


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("source", ["float", "double"])
@pytest.mark.parametrize("type", ["int8", "int32", "uint32", "int64", "uint64"])
def test_a_cast_to_integers_saturates(type, source, run, tmp_path):
    x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 2**31, 2**63, 300.5, -1.5, 2**31 - 1.5])
    x = x.astype("f4" if source == "float" else "f8")
    node = f"Cast<to = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(type))}>(x)"
    assert_integers(run, tmp_path, f"{source}[10] x", node, {"x": x}, cast(x, np.dtype(type)))


GATHER = "(float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"
SHARED = "(float[n] a, float[n] b) => (float[n] y, float[n] z) { y = Neg(a)  z = Neg(b) }"
GUARDED = "(float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }"
THREE, FOUR = np.float32([1, 2, 3]), np.float32([1, 2, 3, 4])


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize(
    ("graph", "good", "bad"),
    [
        (GATHER, {"x": THREE, "i": np.int64([2])}, {"i": np.int64([3])}),
        (GATHER, {"x": THREE, "i": np.int64([-3])}, {"i": np.int64([-4])}),
        (SHARED, {"a": THREE, "b": THREE}, {"b": FOUR}),
        (GUARDED, {"a": THREE, "b": THREE}, {"b": FOUR}),
    ],
    ids=["past the end", "before the start", "shared dimension", "guard"],
)
def test_a_call_that_does_not_suit_fails(graph, good, bad, run, tmp_path):
    text, ours = exported(parsed(graph), tmp_path), lamina.interpret(parsed(graph), good)
    assert_close(run(text, good, ours), ours)
    if run is read_back:
        with pytest.raises(lamina.InputError, match=r"out of range|compiled for"):
            lamina.compile(text).run(good | bad)
    else:
        with pytest.raises(subprocess.CalledProcessError) as failure:
            run(text, good | bad, ours)
        assert failure.value.returncode == -signal.SIGABRT


@pytest.mark.parametrize("run", RUNNERS)
def test_an_open_dimension_divides_an_index(run, tmp_path):
    model = parsed(
        "(float[n, m] x) => (float[1, ?] y)"
        "{ t = Transpose(x)  flat = Flatten<axis = 0>(t)  y = Neg(flat) }"
    )
    x = np.arange(6, dtype="f4").reshape(2, 3)
    expected = [-x.T.reshape(1, 6)]
    assert_close(run(exported(model, tmp_path), {"x": x}, expected), expected)

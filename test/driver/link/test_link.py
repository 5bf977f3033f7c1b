import subprocess
import sys

import lamina
import numpy as np
import pytest
from lamina import InputError, InvalidModelError
from lamina.core.targets.cpu import CpuTarget
from lamina.core.targets.cpu_models import CPUS
from lamina.dialects import nn
from lamina.dialects.interpreter import constant_value
from lamina.driver.link.weights import Weights
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from xdsl.ir import Block

OPEN = "tensor<?x3xf32, #nn.indices<[n]>>"


def branches():
    g = OnnxGraph()
    x = g.input(g.normal(7, 19), "x", ["rows", 19])
    heads = []
    for depth in (1, 3, 2, 4):
        y = g.Add(x, float(depth))
        for _ in range(depth):
            y = g.Tanh(g.MatMul(y, g.Neg(g.normal(19, 19) / 4)))
        heads.append(y)
    return g.model(g.Concat(*heads, axis=1), heads[1]), g.feeds


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
@pytest.mark.parametrize(
    "options",
    [
        {"num_stream": 3},
        {"num_stream": 2, "stream_assign_policy": "kernel_prof_based"},
        {"rt_const_folding": True, "const_folding_backend": "", "num_stream": 2},
    ],
)
def test_every_plan_gives_the_right_answer_and_can_be_saved(options, mode, tmp_path):
    source, feeds = branches()
    expected = run_onnxruntime(source, feeds)
    module = lamina.import_model(source)
    lamina.run_pipeline(module, "lamina-plan", **options)
    assert "stream 1" in lamina.print_module(module)
    assert_outputs_agree(lamina.interpret(module, feeds), expected)
    lamina.compile(module, exc_mode=mode).save(tmp_path / "m")
    assert_outputs_agree(lamina.load(tmp_path / "m").run(feeds), expected)


@pytest.mark.parametrize("rows", [0, 2, 50_001])  # The last is several blocks of the copy kernel.
def test_outputs_that_no_kernel_writes_are_the_callers_own(rows):
    model = lamina.compile(f"""
        func.func @main(%x: {OPEN}) -> ({OPEN}, {OPEN}, {OPEN}, tensor<2xi8>) {{
          %filled = nn.constant -2.5 : {OPEN}
          %w = nn.constant [1, -1] : tensor<2xi8>
          func.return %x, %filled, %filled, %w : {OPEN}, {OPEN}, {OPEN}, tensor<2xi8>
        }}""")
    x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
    expected = [x.copy(), np.full_like(x, -2.5), np.full_like(x, -2.5), np.array([1, -1], np.int8)]
    for _ in range(2):
        for output, wanted in zip(model(x), expected, strict=True):
            np.testing.assert_array_equal(output, wanted, strict=True)
            output[...] = 0


def test_an_index_out_of_range_names_its_node():
    g = OnnxGraph()
    model = lamina.compile(g.model(g.Gather(g.normal(11, 5), g.input([0, 1, 2]), name="embed")))
    with pytest.raises(InputError, match="'embed': index 11 is out of range for an axis of 11"):
        model(np.array([3, 11, -11]))


def test_a_dimension_that_no_input_gives_is_refused():
    with pytest.raises(InvalidModelError, match="'n' is not the extent of any input's axis"):
        lamina.compile(f"""
            func.func @main() -> {OPEN} {{
              %y = nn.constant 1.0 : {OPEN}
              func.return %y : {OPEN}
            }}""")


def test_the_interpreter_shows_up_buffers_that_overlap():
    g = OnnxGraph()
    module = lamina.import_model(g.model(g.Sin(g.Cos(g.Tanh(g.random_input(16))))))
    lamina.run_pipeline(module, "lamina-plan", kernel_fusion_level=0)
    overlapping = lamina.print_module(module).replace("offset 64", "offset 4")
    assert not np.isnan(lamina.interpret(module, g.feeds)[0]).any()
    assert np.isnan(lamina.interpret(lamina.import_model(overlapping), g.feeds)[0]).any()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(5, 19), (3, 2, 16), (7, 3), (11,), (0, 9), (4, 0)])
def test_packing_in_place_is_the_interpreters_pack(shape, transposed):
    body = Block()
    graph = nn.Graph(body.add_op)
    data = np.arange(1, np.prod(shape) + 1, dtype=np.float32)
    weight = graph.constant(data.reshape(shape[::-1] if transposed else shape))
    if transposed:
        weight = weight.transpose(tuple(reversed(range(len(shape)))))
    packed = graph.emit(nn.PackOp, [weight], (-(-shape[-1] // 8), *shape[:-1], 8), data.dtype)
    body.add_op(nn.YieldOp.of([packed.value]))
    init = nn.InitOp.of([], packed.value.type, body=body)
    weights = Weights()
    offset = weights.add(init)
    stored = weights.evaluate().array(packed.shape, data.dtype, offset)
    np.testing.assert_array_equal(stored, constant_value(init.result))


@pytest.mark.parametrize("narrow", ["f16", "bf16"])
@pytest.mark.parametrize("oldest_cpu", [False, True])
def test_narrow_floats_load_in_a_new_process(narrow, oldest_cpu, tmp_path):
    """Without the instructions, LLVM calls helpers that the process must be able to supply."""
    text = f"""
        func.func @main(%x: tensor<3xf64>, %y: tensor<3x{narrow}>) -> tensor<3x{narrow}> {{
          %rounded = nn.cast %x : tensor<3x{narrow}>
          %sum = nn.add %rounded, %y : tensor<3x{narrow}>
          func.return %sum : tensor<3x{narrow}>
        }}"""
    cpu = next(iter(CPUS[CpuTarget.host().architecture])) if oldest_cpu else ""
    lamina.compile(text, mcpu=cpu).save(tmp_path / "m")
    script = (
        "import sys, lamina, numpy as np; model = lamina.load(sys.argv[1]); "
        "print(model([1.0, 2.5, 1e-9], np.ones(3, model.inputs[1].dtype)).astype(float).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"], text=True)
    assert output == "[2.0, 3.5, 1.0]\n"

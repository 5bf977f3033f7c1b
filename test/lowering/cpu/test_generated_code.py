"""Generated code against the interpreter."""

import lamina
import llvmlite.binding as llvm
import numpy as np
import pytest
from generated_graphs import GRAPHS, assert_close, build
from lamina.core.dtypes import BF16
from lamina.core.targets.cpu import CpuTarget
from lamina.passes.nn.precision.bf16_products import Bf16ProductsPass
from onnx_graphs import OnnxGraph, run_interpreter
from sampling import sampled

# Narrower targets run here too, and have other tiles. Without FMA is a path of its own.
CPUS = [cpu for cpu in ("haswell", "x86-64-v2") if not CpuTarget.named(cpu).missing_features()]
OLDEST_CPU = {"x86_64": "x86-64-v2", "aarch64": "generic"}[CpuTarget.host().architecture]


@pytest.mark.parametrize("name", GRAPHS)
def test_agrees_with_the_interpreter(name):
    model, feeds = build(name)
    assert_close(lamina.compile(model).run(feeds), run_interpreter(model, feeds))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", ["dense", "attention", "transpose", "pointwise into depthwise"])
def test_other_cpus_agree(name, cpu):
    model, feeds = build(name)
    assert_close(lamina.compile(model, mcpu=cpu).run(feeds), run_interpreter(model, feeds))


@pytest.mark.parametrize("name", sampled(GRAPHS, 4))
def test_schedules_for_avx512_agree(name, monkeypatch, cache_dir):
    """LLVM splits vectors that the host lacks, so these tiles can be checked on any machine."""
    monkeypatch.setattr(CpuTarget, "vector_bytes", 64)
    monkeypatch.setattr(CpuTarget, "vector_registers", 32)
    model, feeds = build(name)
    assert_close(lamina.compile(model).run(feeds), run_interpreter(model, feeds))


@pytest.mark.parametrize("name", ["dense", "attention", "large-tile Winograd", "layer norm"])
def test_plain_schedules_agree(name):
    model, feeds = build(name)
    compiled = lamina.compile(model, kernel_selection=False)
    assert_close(compiled.run(feeds), run_interpreter(model, feeds))


def test_open_dimensions_serve_every_remainder():
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["batch", "length", 20])
    y = g.LayerNormalization(g.MatMul(x, g.normal(20, 27)), g.normal(27))
    scores = g.Softmax(g.MatMul(y, g.Transpose(y, perm=[0, 2, 1])))
    model = g.model(g.MatMul(scores, y), g.ReduceMax(y, [1]))
    compiled = lamina.compile(model)
    for batch, length in [(1, 1), (0, 5), (2, 0), *((3, n) for n in range(2, 36)), (1, 301)]:
        feeds = {"x": g.normal(batch, length, 20)}
        for got, wanted in zip(compiled.run(feeds), run_interpreter(model, feeds), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)


def test_a_shared_transform_gives_the_same_results():
    g = OnnxGraph()
    model = g.model(g.Relu(g.Conv(g.random_input(1, 160, 13, 15), g.normal(272, 160, 3, 3))))
    compiled = lamina.compile(model, mcpu=OLDEST_CPU)
    assert any(row.kernel.endswith("_part") for row in compiled.profile(g.feeds))
    assert_close(compiled.run(g.feeds), run_interpreter(model, g.feeds))


def test_bf16_products_round_their_operands_and_nothing_else():
    g = OnnxGraph()
    weight = g.normal(38, 131)
    model = g.model(g.MatMul(g.random_input(13, 38), weight))
    passes = {"before:layout": [Bf16ProductsPass(always=True)]}
    x, weight = (a.astype(BF16).astype(np.float32) for a in (g.feeds["x0"], weight))
    assert_close(lamina.compile(model, passes=passes).run(g.feeds), [x @ weight])
    module = lamina.import_model(model)
    for stages in ("nn-bf16-products{always=true}", "lamina-fuse,lamina-kernels"):
        lamina.run_pipeline(module, stages)
        assert_close(lamina.interpret(module, g.feeds), [x @ weight])


@pytest.mark.parametrize("shape", [(3_000_017,), (1_000_000, 3)])
def test_a_long_sum_keeps_its_precision(shape):
    g = OnnxGraph()
    model = g.model(g.ReduceSum(g.input(np.full(shape, 0.1, np.float32)), [0]))
    np.testing.assert_allclose(lamina.compile(model).run(g.feeds)[0], 0.1 * shape[0], rtol=5e-5)


def test_the_bits_do_not_depend_on_the_threads():
    model, feeds = build("dense past the cache")
    one, three = (lamina.compile(model, thread_num_per_node=n).run(feeds)[0] for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_an_interrupted_compilation_leaves_nothing_for_the_collector(monkeypatch, cache_dir):
    """Finalised in a cycle, an LLVM context may go before its module, which is then freed twice."""
    modules = []

    def interrupt(machine, module):
        modules.append(module)
        raise KeyboardInterrupt

    monkeypatch.setattr(llvm.TargetMachine, "emit_object", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lamina.compile(build("transpose")[0])
    assert [module.closed for module in modules] == [True]


@pytest.mark.parametrize(("inputs", "outputs"), sampled([(8, 8), (4, 4), (2, 8), (3, 4)], one_in=4))
def test_small_groups_share_a_vector_and_nothing_else(inputs, outputs):
    g = OnnxGraph()
    x = g.normal(1, 5, 9, 8 * inputs)
    x[0, 2, 4, inputs] = np.nan
    weight = g.normal(8 * outputs, inputs, 3, 3)
    image = g.Transpose(g.input(x), perm=[0, 3, 1, 2])
    model = g.model(g.Conv(image, weight, group=8, pads=[1] * 4))
    (got,), (wanted,) = lamina.compile(model).run(g.feeds), run_interpreter(model, g.feeds)
    np.testing.assert_allclose(got, wanted, atol=1e-4)
    lamina.run_pipeline(module := lamina.import_model(model), "lamina-schedule", mcpu="znver4")
    assert "lanes 16 unroll 3" in lamina.print_module(module)

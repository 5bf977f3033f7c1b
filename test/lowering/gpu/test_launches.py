"""Kernels that are cut apart, packed together, or resumed from text still give their results."""

import graphs
import lamina
import numpy as np
import pytest
from gpu_kernels import check, needs_simulator, scheduled
from lamina.backends.kernels import kernels_of
from lamina.core.targets.gpu import GpuTarget
from lamina.lowering.gpu.generate import generate_kernel
from onnx_graphs import OnnxGraph


@needs_simulator
@pytest.mark.parametrize(("level", "launches"), [(2, 1), (3, 3)])
def test_small_independent_kernels_share_a_launch(level, launches):
    g = OnnxGraph()
    x = g.random_input(5, 613)
    outputs = g.Exp(x), g.Gather(x, g.input([4, -1]), axis=0), g.Neg(g.input(np.arange(2049)))
    assert len(check(g, *outputs, kernel_fusion_level=level)) == launches


@needs_simulator
def test_one_very_long_row_is_normalised_by_many_blocks():
    g = OnnxGraph()
    assert len(check(g, g.Softmax(g.random_input(1, 50_257)))) > 1


@needs_simulator
def test_a_chain_of_norms_is_one_launch():
    g = OnnxGraph()
    x = g.random_input(9, 40)
    for _ in range(4):
        x = g.LayerNormalization(g.Softmax(x), g.normal(40), g.normal(40))
    assert len(check(g, x, tolerance=1e-4)) == 1


@needs_simulator
def test_a_group_norm_finds_its_rows_behind_reshapes():
    g = OnnxGraph(21)
    y = g.GroupNormalization(g.random_input(2, 24, 5, 8), g.normal(24), g.normal(24), num_groups=4)
    assert len(check(g, g.Relu(y))) == 1


@pytest.mark.parametrize("stage", ["schedule", "loops"])
@pytest.mark.parametrize(
    "model", [graphs.attention(1, 4, 40, 70, key_heads=2), graphs.conv((1, 3, 20, 20), 16, 3)]
)
def test_text_resumes_to_the_same_source(model, stage):
    module, target = scheduled(model, fast_math=True), GpuTarget.named()
    direct = [generate_kernel(kernel, target) for kernel in kernels_of(module)]
    lamina.run_pipeline(module, f"lamina-{stage}")
    parsed = lamina.import_model(lamina.print_module(module))
    assert [generate_kernel(kernel, target) for kernel in kernels_of(parsed)] == direct


@needs_simulator
@pytest.mark.parametrize("rows", [64, "rows"])
@pytest.mark.parametrize(("norm", "weights"), [("LayerNormalization", 2), ("RMSNormalization", 1)])
def test_a_norm_with_weights_as_inputs_is_one_launch(norm, weights, rows):
    g = OnnxGraph(opset=23)
    x = g.input(g.normal(64, 1024).astype(np.float16), shape=[rows, 1024])
    others = (g.input(g.normal(1024).astype(np.float16)) for _ in range(weights))
    assert len(check(g, getattr(g, norm)(x, *others), tolerance=2**-9)) == 1

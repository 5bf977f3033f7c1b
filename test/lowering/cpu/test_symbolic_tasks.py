import lamina
import numpy as np
import pytest
from lamina.core.index import evaluate
from lamina.core.targets.cpu import CpuTarget
from lamina.lowering.cpu.llvm import compile_kernel
from onnx_graphs import OnnxGraph, assert_outputs_agree


@pytest.fixture(scope="module")
def product():
    g = OnnxGraph()
    weight = g.normal(131, 515) / 8
    return g.model(g.MatMul(g.declare("x", np.float32, ["rows", 131]), weight)), weight


def test_a_small_call_has_few_tasks(product):
    module = lamina.import_model(product[0])
    lamina.run_pipeline(module, "lamina-schedule", mcpu="haswell")
    tasks = compile_kernel(module.ops.first, CpuTarget.named("haswell", None)).tasks
    assert [evaluate(tasks, {"rows": rows}) for rows in (0, 1, 3, 6)] == [0, 1, 2, 4]
    assert evaluate(tasks, {"rows": 128}) >= 16


def test_joined_tasks_and_a_lone_row_compute_everything(product):
    source, weight = product
    model = lamina.compile(source)
    for rows in (1, 2, 3, 7, 13, 29, 600):
        x = np.random.default_rng(rows).standard_normal((rows, 131), np.float32)
        assert_outputs_agree([model(x)], [x @ weight])

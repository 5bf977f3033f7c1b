"""Projects give ONNX Runtime's answers, on the CPU and on the simulated GPU."""

import lamina
import numpy as np
import pytest
from control_models import CASES
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from projects import CallError, Library, build, export, needs
from projects.simulated import simulated
from training_models import embedding

pytestmark = needs("cc")

BAD_INPUT = 1


@pytest.fixture(params=["CPU", "CUDA"])
def load(request, tmp_path):
    def load(source, *flags):
        if request.param == "CPU":
            return Library(build(export(source, tmp_path / "rt", *flags)))
        request.getfixturevalue("simulator")
        folder = export(source, tmp_path / "rt", *flags, device="CUDA")
        return simulated(folder, request.getfixturevalue("gpu"))

    return load


def dims_of(source, feeds):
    return {
        extent.dim_param: size
        for x in source.graph.input
        if x.name in feeds
        for extent, size in zip(x.type.tensor_type.shape.dim, np.shape(feeds[x.name]), strict=True)
    }


def assert_agrees(library, source, *all_feeds):
    for feeds in all_feeds:
        outputs = library.run(feeds, **dims_of(source, feeds))
        assert_outputs_agree(outputs, run_onnxruntime(source, feeds))


QUICK = (
    "scan_whose_states_swap_and_whose_stacks_repeat",
    "loop_until_the_data_say_so",
    "conditional_in_a_loop_in_a_loop",
)


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
def test_control_flow(load, name):
    source, all_feeds = CASES[name]()
    with load(source, "-fnum_stream=2") as library:
        assert_agrees(library, source, *all_feeds, all_feeds[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_control_flow_over_two_gpus(gpu, simulator, tmp_path, name):
    source, all_feeds = CASES[name]()
    folder = export(source, tmp_path / "rt", "-O0", "-fnum_non_cpu=2", device="CUDA")
    with simulated(folder, gpu) as library:
        assert_agrees(library, source, *all_feeds)


def test_a_loop_longer_than_one_table(load):
    g = OnnxGraph()
    b = g.subgraph()
    total, row = (b.declare(name, np.float32, [4]) for name in ("total", "row"))
    rows = g.input(g.normal(2100, 4), "rows", ["length", 4])
    total = g.Scan(g.random_input(4), rows, body=b.graph(b.Add(total, row)), num_scan_inputs=1)
    with load(source := g.model(total)) as library:
        assert_agrees(library, source, g.feeds)


def test_the_data_decide_a_shape(load):
    g = OnnxGraph()
    x = g.input(g.normal(9, 5), "x", ["n", 5])
    kept = g.Compress(x, g.Greater(g.ReduceSum(x, [1], keepdims=0), 0.0), axis=0)
    source = g.model(g.Neg(x), g.MatMul(kept, g.normal(5, 3)), g.NonZero(g.Relu(kept)))
    with load(source) as library:
        assert_agrees(
            library, source, g.feeds, {"x": -np.ones((2, 5), "f")}, {"x": g.normal(40, 5)}
        )
        outputs = library.outputs()
        library.call("describe", library.dims({"n": 9}), None, outputs)
        assert [(*y.shape, y.bytes) for y in outputs] == [(9, 5, 180), (-1, 3, -1), (2, -1, -1)]


def test_errors_name_their_cause_and_leave_the_model_usable(load):
    g = OnnxGraph()
    ids, table = g.input([2, 0, 6], "ids", ["n"]), g.normal(7, 5)
    scale = g.declare(g.weight(g.normal(5), "scale"), np.float32, [5])
    source = g.model(g.Mul(g.Gather(table, ids, name="look_up"), scale))
    with load(source) as library:
        for feeds, n, message in [
            ({"ids": [1, 7]}, 2, "'look_up'.*: index 7 is out of range for an axis of 7"),
            ({}, 2, "input 'ids' is null"),
            (g.feeds, -1, "the dimension 'n' cannot be negative, got -1"),
            (g.feeds, 2**62, "the dimensions are too large"),
        ]:
            with pytest.raises(CallError, match=message) as caught:
                library.run(feeds, n=n)
            assert caught.value.status == BAD_INPUT
            assert_agrees(library, source, g.feeds)
        assert_agrees(library, source, g.feeds | {"scale": g.normal(5)}, {"ids": np.int64([])})


def test_a_broken_guard_is_an_error(load):
    g = OnnxGraph()
    x, y = (g.input(g.normal(4), name, [f"{name}_size"]) for name in "xy")
    with load(source := g.model(g.Add(x, y))) as library:
        assert_agrees(library, source, g.feeds)
        with pytest.raises(CallError, match=r"compiled for .* >= 0, got x_size = 4, y_size = 2"):
            library.run(g.feeds, x_size=4, y_size=2)


def test_constants_folded_at_initialisation(load):
    g = OnnxGraph()
    source = g.model(g.Add(g.random_input(19, 23), g.Exp(g.normal(19, 23))))
    with load(source, "-O0", "-frt_const_folding") as library:
        assert_agrees(library, source, g.feeds, g.feeds)


@pytest.mark.parametrize("more", [[], pytest.param(["-fnum_non_cpu=2"], marks=pytest.mark.slow)])
def test_training_matches_the_jit(load, more):
    g = OnnxGraph()
    kernel, matrix = g.weight(g.normal(4, 3, 3, 2) / 4, "kernel"), g.weight(g.normal(6, 2), "fc")
    y = g.MatMul(g.Tanh(g.Conv(g.random_input(2, 3, 5, 7), kernel)), matrix)
    source, optimizer = g.model(g.ReduceMean(g.Mul(y, y))), {"optimizer": "Adam"}
    trainer = lamina.Trainer(source, optimizer=optimizer)
    flags = "-ftraining_mode", "-fautodiff", '-ftraining_optimizer={"optimizer": "Adam"}'
    with load(source, *flags, *more) as library:
        for _ in range(3):
            np.testing.assert_allclose(library.run(g.feeds)[0], trainer.step(g.feeds), 1e-4)
        for name, wanted in trainer.weights.items():
            np.testing.assert_allclose(library.variable(name, wanted.shape), wanted, 1e-4, 1e-6)
        with pytest.raises(CallError, match="the model has no variable 'bias'"):
            library.variable("bias", ())


@pytest.mark.slow
def test_a_failed_step_changes_no_variable(load):
    trainer, good = lamina.Trainer(embedding(), "Adam", "cross_entropy"), np.array([3, 1])
    flags = "-ftraining_mode", "-fautodiff", '-ftraining_optimizer={"optimizer": "Adam"}'
    with load(embedding(), *flags, "-ftraining_loss=cross_entropy") as library:
        for fault in ({"ids": [0, 7]}, {"target": [5, 0]}, {"target": [0, -1]}):
            batch = {"ids": good, "target": good}
            with pytest.raises(CallError, match="out of range"):
                library.run(batch | fault)
            np.testing.assert_allclose(library.run(batch)[0], trainer.step(batch), 1e-5)
        for name, wanted in trainer.weights.items():
            np.testing.assert_allclose(library.variable(name, wanted.shape), wanted, 1e-5, 1e-6)

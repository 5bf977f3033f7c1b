"""A call that fails, or that Ctrl-C stops, changes no variable and leaves the model usable."""

import ctypes
import signal
import threading
from contextlib import contextmanager

import lamina
import numpy as np
import pytest
from lamina.runtime.model import Model
from lamina.runtime.program import Commit, Kernel, Launch
from lamina.runtime.settings import RunSettings
from native_programs import program_of
from onnx import parser
from onnx_graphs import OnnxGraph
from training_models import assert_same_bits, conv_net, embedding, image_batch, variables_of

GOOD = {"ids": np.array([3, 1]), "target": np.array([0, 4])}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exc_mode": "no_sink", "num_stream": 2},
        {"device": "cuda"},
        pytest.param({"device": "cuda", "num_non_cpu": 2}, marks=pytest.mark.slow),
        pytest.param({"device": "rocm"}, marks=pytest.mark.slow),
        pytest.param({"device": "hlsl"}, marks=pytest.mark.slow),
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_a_failed_step_changes_no_variable(options, request):
    if device := options.get("device"):
        request.getfixturevalue("gpu" if device == "cuda" else device)
    trainer, usual = (lamina.Trainer(embedding(), "Adam", "cross_entropy", **options) for _ in "ab")
    faults = [({"ids": [0, 7]}, "index 7 is out"), ({"target": [5, 0]}, "0 to 4, got 5")]
    for fault, message in [*faults, ({"target": [0, -1]}, "0 to 4, got -1")]:
        with pytest.raises(lamina.InputError, match=message):
            trainer.step(GOOD | fault)
        assert_same_bits(variables_of(trainer), variables_of(usual))
        assert trainer.step(GOOD) == usual.step(GOOD)


def test_a_bad_label_among_an_open_number_of_classes_changes_nothing():
    g = OnnxGraph()
    x = g.declare("x", np.float32, [2, "classes"])
    trainer = lamina.Trainer(g.model(g.Mul(x, g.weight(g.normal(2, 1), "w"))), loss="cross_entropy")
    before = variables_of(trainer)
    for label in (3, -1, -4):
        with pytest.raises(lamina.InputError):
            trainer.step({"x": g.normal(2, 3), "target": [0, label]})
    assert_same_bits(variables_of(trainer), before)
    assert np.isfinite(trainer.step({"x": g.normal(2, 4), "target": [-100, 3]}))


def test_a_failed_call_draws_no_random_numbers():
    g = OnnxGraph()
    noise = g.RandomNormalLike(g.declare("x", np.float32, [5]))
    net = g.model(g.Gather(noise, g.declare("ids", np.int64, [2])))
    model, x = lamina.compile(net), np.zeros(5, np.float32)
    with pytest.raises(lamina.InputError):
        model(x, [0, 5])
    np.testing.assert_array_equal(model(x, [0, 4]), lamina.compile(net)(x, [0, 4]))


def test_an_empty_batch_leaves_the_statistics_alone():
    trainer = lamina.Trainer(conv_net(regularised=True, batch="batch"), "SGD", "cross_entropy")
    before = dict(trainer.weights)
    assert trainer.step(image_batch(0, size=0)) == 0
    assert_same_bits(trainer.weights, before)


@contextmanager
def interrupted_by_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGINT, before)


ENDLESS = """<ir_version: 10, opset_import: ["": 18]>
g(bool endless, float[8] x) => (float[8] y, float[8] noise) {
  noise = RandomNormalLike(x)
  y = Loop("", endless, x) <body = step(int64 i, bool c, float[8] h) => (bool d, float[8] k) {
    d = Identity(c)
    k = Sin(h)
  }>
}"""


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exc_mode": "no_sink"},
        *(pytest.param({"device": x}, marks=pytest.mark.slow) for x in ("cuda", "rocm")),
    ],
    ids=["sink", "no_sink", "cuda", "rocm"],
)
def test_ctrl_c_stops_an_endless_loop(options, request):
    if device := options.get("device"):
        request.getfixturevalue("gpu" if device == "cuda" else device)
    model, usual = (lamina.compile(parser.parse_model(ENDLESS), **options) for _ in "ab")
    x = np.ones(8, np.float32)
    with interrupted_by_ctrl_c():
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        model(np.array(True), x)
    np.testing.assert_array_equal(model(np.array(False), x), usual(np.array(False), x))


def model_of(body, steps, **settings):
    """Its one kernel is ``body(first, last)``."""

    @ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 5)
    def kernel(buffers, extents, scratch, first, last):
        body(first, last)
        return 0

    return Model(program_of({"k": Kernel(kernel)}, steps), RunSettings(**settings))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_long_launch_runs_each_task_once_in_slices(threads):
    ranges, launch = [], Launch("k", (), (), tasks=101, flops=2**37)
    model = model_of(
        lambda *ends: ranges.append(range(*ends)),
        [(launch, launch)],
        exc_mode="sink",
        thread_num_per_node=threads,
    )
    model(np.zeros(1, np.int64))
    assert sorted(task for tasks in ranges for task in tasks) == sorted([*range(101)] * 2)
    assert max(map(len, ranges)) <= 2


def test_ctrl_c_stops_one_long_launch():
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["n"])
    distances = g.Sin(g.Sub(g.Unsqueeze(x, [1]), x))
    model = lamina.compile(g.model(g.ReduceMax(distances, [1])))
    expected = model(few := g.normal(5))
    many = g.normal(2_000_000)  # It would take an hour.
    with interrupted_by_ctrl_c():
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        model(many)
    np.testing.assert_array_equal(model(few), expected)


def test_ctrl_c_after_the_commit_waits_for_the_end():
    def body(first, last):
        signal.raise_signal(signal.SIGINT)
        done.append(first)

    done, step = [], (Launch("k", (), (), 1),)
    with interrupted_by_ctrl_c():
        model_of(body, [Commit(), step, step])(np.zeros(1, np.int64))
    assert done == [0, 0]

"""Every schedule that the search can reach compiles, and gives the default's outputs."""

from random import Random

import lamina
import pytest
from lamina.autotune.benchmark import KernelBenchmark, MeasureContext
from lamina.autotune.machine import Machine
from lamina.autotune.workload import workloads_of
from lamina.dialects.settings import target_of
from lamina.errors import InvalidModelError
from onnx_graphs import OnnxGraph
from random_graphs.generator import random_case
from sampling import sampled
from tuning import PRODUCT, only_space


def attention(g):
    q, k, v = (g.random_input(3, 19, 24) for _ in range(3))
    return g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v)


def convolution(g):
    x = g.random_input(2, 17, 11, 13)
    return g.Relu(g.Conv(x, g.normal(21, 17, 3, 3), pads=[1, 1, 1, 1]))


def open_layer(g):
    x = g.input(g.normal(5, 24), shape=["rows", 24])
    return g.LayerNormalization(g.MatMul(x, g.normal(24, 37)), g.normal(37), g.normal(37))


def walk(module, seed, steps, **options):
    """Checks the end of a random walk from each kernel's default, and counts those that moved."""
    lamina.run_pipeline(module, "lamina-schedule", **options)
    machine, random = Machine(target_of(module)), Random(seed)
    moved = 0
    for workload in workloads_of(module, machine):
        space, schedule = workload.space, workload.space.start
        for _ in range(steps):
            schedule = random.choice([*space.neighbours(schedule)] or [schedule])
        assert space.decode(space.encode(schedule)) == schedule
        assert space.cycles(schedule, workload.usage.sizes[0]) > 0
        reference, code = space.compile(space.start), space.compile(schedule)
        for sizes in workload.usage.sizes:
            benchmark = KernelBenchmark(MeasureContext(machine), workload, sizes, reference)
            assert benchmark.is_right(code), space.encode(schedule)
        moved += schedule != space.start
    return moved


def module_of(fill):
    graph = OnnxGraph()
    return lamina.import_model(graph.model(fill(graph)))


@pytest.mark.parametrize("fill", sampled([attention, convolution, open_layer], 3))
def test_walks_on_the_cpu(fill):
    assert walk(module_of(fill), 0, steps=5)


@pytest.mark.slow
@pytest.mark.parametrize("fill", [attention, convolution, open_layer])
def test_walks_on_the_gpu(fill, gpu):
    assert walk(module_of(fill), 0, steps=3, default_device="cuda")


@pytest.mark.slow
def test_walks_on_random_graphs():
    assert sum(walk(random_case(seed).module(), seed, steps=4) for seed in range(60))


def test_the_cost_model_ranks_plainly_bad_nests_last():
    g = OnnxGraph()
    product = g.model(g.MatMul(g.random_input(256, 256), g.normal(256, 256)))
    space = only_space(product, threads=4, mcpu="haswell")

    def cycles(tile, loops, parallel):
        nest = f"axes [[0], [1]] tile {tile} loops {loops} parallel {parallel} lanes 8 unroll 4"
        return space.cycles(space.decode((f"#te.nest<{nest}>",)), {})

    good = cycles([6, 16], [[1, 1], [0, 1]], 1)
    assert cycles([1, 8], [[1, 1], [0, 1]], 1) > 3 * good, "one accumulator waits for itself"
    assert cycles([12, 16], [[1, 1], [0, 1]], 1) > 1.3 * good, "the tile spills"
    assert cycles([6, 16], [[1, 1], [0, 1]], 0) > 3 * good, "three threads are idle"


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        ((), "needs 1 entries"),
        (("import os",), "not valid"),
        (("42 : i64",), "must be a #te.nest"),
        (("#te.nest<axes [[0]] tile [1] loops [[0, 1]]>",), "each of 2 axes"),
        (("#te.nest<axes [[0], [1]] tile [9999, 8] loops [[0, 1], [1, 1]]>",), "too large"),
        (("#te.nest<axes [[0], [1]] tile [1, 1] loops [[0, 1], [1, 1]] split 7>",), "7 parts"),
        (("#te.nest<axes [[0], [1]] tile [1, 1] loops [[0, 1], [1, 1]] at [5, 0]>",), "stage 5"),
    ],
)
def test_a_schedule_from_elsewhere_is_checked(choice, reason):
    with pytest.raises(InvalidModelError, match=reason):
        only_space(PRODUCT.format(m=13, k=24, n=40)).decode(choice)


def test_no_gpu_candidate_rounds_differently():
    text = PRODUCT.format(m=128, k=64, n=96)
    exact = only_space(text, default_device="cuda", march="sm_80")
    fast = only_space(text, default_device="cuda", march="sm_80", fast_math=True)
    assert {entry.unit for (entry,) in exact.neighbours(exact.start)} == {"fma"}
    assert {entry.unit for (entry,) in fast.neighbours(fast.start)} == {"mma"}
    assert exact.subject != fast.subject
    with pytest.raises(InvalidModelError, match="round differently"):
        exact.decode(fast.encode(fast.start))

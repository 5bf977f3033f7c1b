"""Models agree with the reference on the GPU, however they are launched."""

from contextlib import nullcontext
from itertools import product

import control_models
import corner_cases
import lamina
import ml_dtypes
import models
import numpy as np
import pytest
from decoders import write_decoder
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from random_graphs.checks import fault
from random_graphs.generator import random_case
from sample_models import assert_close
from sampling import sampled

pytestmark = pytest.mark.usefixtures("gpu")

WAYS = [
    {"exc_mode": mode, "num_stream": streams, "num_non_cpu": gpus}
    for mode, streams, gpus in product(("sink", "no_sink"), (1, 4), (1, 2))
]


def every_way(source, gpu, **options):
    for way in WAYS:
        if way["num_non_cpu"] <= gpu.cuDeviceGetCount():
            yield lamina.compile(source, device="cuda", **way, **options)


@pytest.mark.parametrize("name", sampled(corner_cases.CASES, 19))
def test_corner_cases(name, gpu):
    source, feeds = corner_cases.CASES[name]()
    expected = run_onnxruntime(source, feeds)
    for model in every_way(source, gpu):
        assert_outputs_agree(model.run(feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["O0", "O1"])
@pytest.mark.parametrize("name", corner_cases.CASES)
def test_corner_cases_unfused(name, level):
    source, feeds = corner_cases.CASES[name]()
    model = lamina.compile(source, device="cuda", config=lamina.JitConfig(level), num_stream=4)
    assert_outputs_agree(model.run(feeds), run_onnxruntime(source, feeds))


@pytest.mark.parametrize("name", sampled(control_models.CASES, 6))
def test_loops_and_conditionals(name, gpu):
    source, all_feeds = control_models.CASES[name]()
    expected = [run_onnxruntime(source, feeds) for feeds in all_feeds]
    for model in every_way(source, gpu):
        for feeds, wanted in zip(all_feeds, expected, strict=True):
            assert_outputs_agree(model.run(feeds), wanted)


@pytest.mark.slow
def test_a_gguf_model_decodes_as_on_the_cpu(tmp_path):
    path = write_decoder(tmp_path / "model.gguf", "llama", ["Q4_0", "Q8_0", "F16"])
    on_cpu, on_gpu = (lamina.compile(path, device=x, kv_cache=16) for x in ("cpu", "cuda"))
    for ids in ([3, 1, 4, 1, 5], [9], [2]):
        expected = on_cpu(np.array([ids]))
        np.testing.assert_allclose(on_gpu(np.array([ids])), expected, 0, 1e-5 * abs(expected).max())


@pytest.mark.parametrize("seed", sampled(range(64), 16))
def test_random_graphs(seed):
    assert fault(random_case(seed), "cuda") is None


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_tensor_cores(dtype, gpu):
    g = OnnxGraph()
    x, *weights = (
        g.rng.integers(-2, 3, shape).astype(dtype) for shape in [(70, 64), (64, 96), (96, 72)]
    )
    hidden = g.Sign(g.MatMul(g.input(x), weights[0]))
    source = g.model(g.MatMul(hidden, weights[1]))
    expected = lamina.interpret(source, g.feeds)  # Small integers, so it is exact.
    for model in every_way(source, gpu):
        with gpu.simulator.recording() if gpu.simulator else nullcontext() as records:
            assert_outputs_agree(model.run(g.feeds), expected, rtol=0, atol=0)
        if gpu.simulator:
            assert sum(bool(record.counts.matrix_instructions) for record in records) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm-short", "resnet-18-small"])
def test_real_models(name, gpu):
    path, feeds = models.export(name), models.VARIANTS[name].feeds()
    expected = run_onnxruntime(path, feeds)
    for model in every_way(path, gpu):
        assert_close(model.run(feeds), expected)

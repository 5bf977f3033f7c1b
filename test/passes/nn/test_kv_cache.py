"""``kv_cache`` for ONNX and PyTorch, against the same models with their caches passed by hand."""

import ctypes

import lamina
import numpy as np
import onnx_decoder
import pytest
from decoders import reference_logits, write_decoder
from lamina.errors import InputError, OptionError
from lamina.runtime.copy_kernel import COPY_KERNEL
from onnx_graphs import OnnxGraph
from projects import CallError, Library, build, export, needs

RNG = np.random.default_rng(0)


def running_sum(mask_shape=None):
    """Its one cache has an open batch."""
    g = OnnxGraph()
    new = g.input(g.normal(1, 2, 3), "new", ["batch", "n", 3])
    past = g.input(g.normal(1, 4, 3), "past", ["batch", "length", 3])
    present = g.Concat(past, g.Neg(new), axis=1)
    total = g.ReduceSum(present, [1])
    if mask_shape:
        weights = g.input(g.normal(1, 4, 1), "weights", mask_shape)
        total = g.Add(total, g.ReduceSum(g.Mul(past, weights), [1]))
    return g.model(total, present)


def test_a_cache_is_written_in_place_and_a_full_one_stays_whole():
    model, rows = lamina.compile(running_sum(), kv_cache=6), RNG.normal(size=(1, 9, 3)).astype("f4")
    assert [x.name for x in model.inputs] == ["new"] and len(model.outputs) == 1
    assert COPY_KERNEL not in model._build.program.kernels
    for start, end in [(0, 0), (0, 3), (3, 4)]:
        np.testing.assert_allclose(model(rows[:, start:end])[0], -rows[:, :end].sum(1), 1e-5)
    with pytest.raises(InputError, match="capacity of kv_cache"):
        model(rows[:, :3])
    np.testing.assert_allclose(model(rows[:, 4:6])[0], -rows[:, :6].sum(1), 1e-5)
    model.reset()
    np.testing.assert_array_equal(model(rows[:, 8:])[0], -rows[:, 8])


def test_another_input_may_be_as_long_as_the_past():
    model = lamina.compile(running_sum(["batch", "length", 1]), kv_cache=6)
    rows = np.ones((1, 2, 3), "f4")
    np.testing.assert_array_equal(model(rows, np.ones((1, 0, 1), "f4")), np.full((1, 1, 3), -2))
    with pytest.raises(InputError):
        model(rows, np.ones((1, 1, 1), "f4"))
    np.testing.assert_array_equal(model(rows, np.ones((1, 2, 1), "f4")), np.full((1, 1, 3), -6))


def test_params_gives_the_batch():
    model = lamina.compile(running_sum(), kv_cache=6, params={"batch": 2})
    rows = RNG.normal(size=(2, 2, 3)).astype("f4")
    model(rows)
    np.testing.assert_allclose(model(rows)[:, 0], -2 * rows.sum(1), 1e-5)


def test_a_model_with_no_cache_is_refused():
    g = OnnxGraph()
    with pytest.raises(OptionError, match="kv_cache: no output"):
        lamina.compile(g.model(g.Neg(g.random_input(3))), kv_cache=6)


def test_a_published_onnx_decoder(tmp_path):
    path, ids = write_decoder(tmp_path / "model.gguf"), RNG.integers(0, 50, (1, 12))
    model = lamina.compile(onnx_decoder.decoder(path, accuracy_level=0), kv_cache=16)
    expected = reference_logits(path, ids[0])
    for start, end in [(0, 7), (7, 8), (8, 12)]:
        if start:
            with pytest.raises(InputError, match="padded"):
                model(ids[:, start : start + 1], np.arange(start + 1)[None].clip(0, 1))
        logits = model(ids[:, start:end], np.ones((1, end), np.int64))
        np.testing.assert_allclose(logits[0, 0], expected[end - 1], atol=1e-4)


@pytest.mark.slow
def test_an_exported_program():
    torch = pytest.importorskip("torch")

    class Step(torch.nn.Module):
        def forward(self, x, keys, values):
            keys, values = torch.cat([keys, x], 2), torch.cat([values, x * 2], 2)
            return torch.nn.functional.scaled_dot_product_attention(x, keys, values), keys, values

    x, cache = torch.randn(1, 2, 9, 8), [torch.zeros(1, 2, 0, 8)] * 2
    new, past = {2: torch.export.Dim("n")}, {2: torch.export.Dim("past")}
    example = x[:, :, :2].clone(), x.clone(), x.clone()
    program = torch.export.export(Step(), example, dynamic_shapes=(new, past, past))
    model = lamina.compile(program, kv_cache=9)
    for part in x.split([5, 1, 3], 2):
        expected, *cache = Step()(part, *cache)
        np.testing.assert_allclose(model(part.numpy()), expected, atol=1e-5)


@pytest.mark.slow
@needs("cmake")
def test_a_c_library_generates_and_starts_again(tmp_path):
    path, ids = write_decoder(tmp_path / "model.gguf"), RNG.integers(0, 50, (1, 9))
    expected = reference_logits(path, ids[0])
    with Library(build(export(path, tmp_path / "rt", "-fkv_cache=8"))) as library:
        for _ in range(2):
            for start, end in [(0, 7), (7, 8)]:
                (logits,) = library.run({"input_ids": ids[:, start:end]}, tokens=end - start)
                np.testing.assert_allclose(logits[0, 0], expected[end - 1], atol=1e-4)
            with pytest.raises(CallError, match="capacity of kv_cache"):
                library.run({"input_ids": ids[:, 8:]}, tokens=1)
            zero = ctypes.byref(ctypes.c_int64(0))
            library.call("set_variable", library.model, b"lamina.kv_cache.length", zero)


def test_on_a_gpu(gpu):
    model, rows = lamina.compile(running_sum(), kv_cache=6, device="cuda"), np.ones((1, 2, 3), "f4")
    assert [model(rows)[0, 0, 0] for _ in range(3)] == [-2, -4, -6]
    with pytest.raises(InputError, match="capacity of kv_cache"):
        model(rows)

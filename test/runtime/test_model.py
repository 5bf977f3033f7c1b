import gc
import logging
import pickle
import resource
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from lamina import DeviceError, InputError, LaminaError, Model
from lamina.core.targets.cpu import CpuTarget
from lamina.runtime.settings import RunSettings
from lamina.runtime.system.memory import address_of
from native_programs import STEP, N, chain_model, chain_program, check_chain

LARGE = 100_000


@pytest.fixture(scope="module")
def model():
    return chain_model(2, 1024)


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1)


class DLPackOnly:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x.astype(">i8"),
        lambda x: x.astype(np.uint8),
        lambda x: np.frombuffer(x.tobytes(), x.dtype),
        lambda x: x.tolist(),
        misaligned,
        DLPackOnly,
    ],
)
def test_inputs_are_converted(model, disguise):
    x = np.arange(9)
    np.testing.assert_array_equal(model.run({"x": disguise(x)})[0], x + 2 * STEP)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"z": np.arange(3)}, "no input 'z'"),
        ({"x": np.arange(3), "z": np.arange(3)}, "no input 'z'"),
        ({"x": np.ones(3)}, "input 'x' must be int64, got float64"),
        ({"x": np.ones((3, 1), np.int64)}, r"input 'x' must have shape \[n\], got \[3, 1\]"),
        ([np.arange(3)], "inputs must map names to arrays"),
    ],
)
def test_wrong_inputs_are_explained(model, feeds, message):
    check_chain(model, 3)
    with pytest.raises(InputError, match=message):
        model.run(feeds)


def test_inputs_go_by_position_or_by_name(model):
    assert model(x=[1]).tolist() == model([1]).tolist() == [1 + 2 * STEP]
    assert [(x.name, x.shape, x.dtype) for x in model.inputs] == [("x", ("n",), np.int64)]


def test_the_address_of_an_array_is_numpys():
    for array in (np.arange(9)[3:], np.zeros(()), np.zeros((2, 3)).T[1]):
        assert address_of(array) == array.ctypes.data


@pytest.mark.parametrize("keep", [lambda y: y, lambda y: y[1:][::2], lambda y: y.data])
@pytest.mark.parametrize("n", [10, LARGE])
def test_a_later_call_leaves_an_output_alone(model, keep, n):
    kept = keep(model(np.zeros(n, np.int64)))
    for seed in range(1, 5):
        check_chain(model, n, seed)
    assert set(np.asarray(kept).tolist()) == {2 * STEP}


def test_an_output_outlives_its_model():
    y = chain_model(2, 1024)(np.zeros(LARGE, np.int64))
    gc.collect()
    y += 1
    assert set(y.tolist()) == {2 * STEP + 1}


def test_dropped_outputs_cost_no_page_faults(model):
    feeds = {"x": np.arange(LARGE)}
    model.run(feeds)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        model.run(feeds)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 100


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


on_linux = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads /proc")


@pytest.mark.slow
@on_linux
def test_memory_stays_flat_over_calls_of_ever_new_shapes(model):
    x = np.arange(21_000)
    for n in range(21_000, 20_000, -1):
        model(x[:n])
    before = resident_bytes()
    for n in range(20_000, 10_000, -1):
        model(x[:n])
    assert resident_bytes() - before < 2 << 20


@on_linux
def test_memory_stays_flat_as_models_come_and_go():
    def cycle(times):
        for _ in range(times):
            check_chain(chain_model(2, 1024), LARGE)
        return resident_bytes()

    before = cycle(20)
    assert cycle(200) - before < 4 << 20


def test_a_dropped_model_is_freed_at_once():
    model = chain_model()
    check_chain(model, 5)
    weights = weakref.ref(model._build.program.weights)
    del model
    assert weights() is None


def test_a_failed_guard_is_an_error_without_the_compiler():
    with pytest.raises(InputError, match="compiled for n - 4 >= 0, got n = 3"):
        chain_model(guards=(N - 4,))(np.arange(3))


def test_a_failed_guard_compiles_a_specialisation_once():
    model, asked = chain_model(guards=(N - 4,)), []
    model._attach(None, specialise=lambda facts: asked.append(facts.extents) or chain_model(4))
    assert [model([0, 0, 0])[0], model([0] * 4)[0], model([0, 0, 0])[0]] == [28, 14, 28]
    assert asked == [{"n": 3}]
    assert model.profile({"x": [0, 0, 0]})[0].launches == 4


def test_recompiling_replaces_the_code_or_changes_nothing():
    model = chain_model()
    with pytest.raises(LaminaError, match="compile its source"):
        model.set_jit_config(4)
    model._attach(lambda launches: chain_model(int(launches)))
    with pytest.raises(ValueError, match="invalid literal"):
        model.set_jit_config("many")
    assert model([0])[0] == 2 * STEP
    model.set_jit_config(4)
    assert model([0])[0] == 4 * STEP


def test_stats_read_as_attributes_and_as_items():
    model = chain_model(6)
    model(np.arange(10))
    assert model.stats.launches == 6
    assert dict(model.stats) == {
        "launches": 6,
        "kernels": 1,
        "library_kernels": 0,
        "arena_bytes": 160,
        "cache_hits": 0,
        "cache_misses": 0,
    }


def test_the_profile_sums_each_kernels_launches(model):
    profile = model.profile({"x": np.arange(1000)})
    (row,) = profile
    assert (row.kernel, row.launches, row.flops) == ("reverse", 2, 2000)
    assert row.flops_per_second == 2000 / profile.seconds
    assert str(profile).splitlines()[1].endswith("layer0, layer1")
    check_chain(model, 1000)


@pytest.mark.parametrize(("mode", "logged"), [("no_sink", 2), ("sink", 0), ("auto", 0)])
def test_only_no_sink_returns_to_the_host_between_launches(mode, logged, caplog):
    model = chain_model(exc_mode=mode)
    with caplog.at_level(logging.DEBUG, "lamina"):
        check_chain(model, 5)
    assert sum("launched node 'layer" in message for message in caplog.messages) == logged


def test_code_for_another_cpu_is_never_run():
    target = replace(CpuTarget.host(), cpu="future", features=("avx1024",))
    model = Model(replace(chain_program(), target=target), RunSettings())
    with pytest.raises(DeviceError, match=r"compiled for future .* lacks avx1024"):
        model([1])


def test_an_arena_that_cannot_be_had_is_an_error():
    model = Model(replace(chain_program(), arena_bytes=N * 2**60), RunSettings())
    with pytest.raises(DeviceError, match="out of memory"):
        model([1, 2])


def test_pickling_points_to_save(model):
    with pytest.raises(TypeError, match=r"use model\.save"):
        pickle.dumps(model)

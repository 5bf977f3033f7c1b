"""``lower``, ``build`` and their settings, and the kernel that they give."""

import json
from hashlib import sha256

import lamina
import numpy as np
import pytest
from formula_checks import arrays, assert_close, automatic, built, matmul
from lamina import InputError, InvalidModelError, UnsupportedError, te
from lamina.errors import OptionError
from lamina.runtime.gpu.array import to_device


def doubling(extent=40):
    x = te.placeholder((extent,), name="x")
    y = te.compute(x.shape, lambda i: x[extent - 1 - i] * 2, "y")
    return te.create_schedule(y.op), [x, y]


X = np.arange(40, dtype=np.float32)


def test_outputs_may_have_any_strides_and_overlap_the_inputs():
    kernel = lamina.build(*doubling(), target="llvm")
    strided, both = np.zeros((40, 2), np.float32), X.copy()
    kernel(X.astype(float), y=strided[:, 1])
    kernel(both, both)
    assert (
        strided.tolist() == [[0, x] for x in X[::-1] * 2]
        and both.tolist() == strided[:, 1].tolist()
    )


@pytest.mark.parametrize(
    ("message", "args"),
    [
        (r"takes 2 arguments \(x, y\)", [X]),
        ("'y' must have shape", [X, X[:5].copy()]),
        ("output 'y' must be float32, got float64", [X, np.zeros(40)]),
        ("output 'y' is read-only", [X, np.broadcast_to(X, 40)]),
        ("output 'y' must be an array", [X, [0.0] * 40]),
    ],
)
def test_wrong_arrays_are_refused(message, args):
    with pytest.raises(InputError, match=message):
        lamina.build(*doubling())(*args)


def test_a_gpu_kernel_writes_arrays_on_the_host_or_on_the_gpu(gpu):
    kernel = lamina.build(*doubling(), target="cuda", polyhedral=True)
    on_host, on_gpu = np.zeros_like(X), to_device(np.zeros_like(X))
    kernel(X, on_host)
    kernel(to_device(X), on_gpu)
    assert on_host.tolist() == np.asarray(on_gpu).tolist() == (X[::-1] * 2).tolist()
    assert "__global__" in kernel.get_source()
    with pytest.raises(InputError, match="shares GPU memory"):
        kernel(on_gpu, on_gpu)


def test_an_open_dimension_may_come_from_an_output_or_a_number():
    n, shift = te.var("n"), te.var("shift")
    x = te.placeholder((2 * n,), name="x")
    y = te.compute((n,), lambda i: x[2 * i] + shift, "y")
    kernel = lamina.build(te.create_schedule(y.op), [x, y], shape_params=[shift], polyhedral=True)
    for size in (20, 3):
        kernel(X[: 2 * size], result := np.empty(size, np.float32), size + 1)
        assert result.tolist() == (X[: 2 * size : 2] + size + 1).tolist()
    with pytest.raises(InputError, match="'shift' must be an integer from 0"):
        kernel(X[:6], result, -1)
    with pytest.raises(InvalidModelError, match="'shift' is the extent of no argument's axis"):
        lamina.build(te.create_schedule(y.op), [x, y])


def test_binds_give_an_argument_a_name_and_a_shape():
    schedule, (x, y) = doubling()
    kernel = lamina.build(schedule, [y, x], binds={y: te.decl_buffer((5, 8), name="grid")})
    kernel(grid=(result := np.empty((5, 8), np.float32)), x=X)
    assert result.reshape(-1).tolist() == (X[::-1] * 2).tolist()
    with pytest.raises(InvalidModelError, match="does not fit 'buffer'"):
        lamina.build(schedule, [x, y], binds={y: te.decl_buffer((41,))})


def test_wrong_arguments_and_targets_are_refused():
    a, b, c = matmul()
    schedule = te.create_schedule(c.op)
    for message, args in {
        "'b'.* is read, but it is not one of the inputs": [a, c],
        "must have the schedule's output": [a, b],
        "twice": [a, a, b, c],
        r"args\[0\] must be a te tensor": [X, b, c],
        "not part of the schedule": [a, b, c, c + 1],
    }.items():
        with pytest.raises(InvalidModelError, match=message):
            lamina.build(schedule, args)
    with pytest.raises(UnsupportedError, match="'cce'"):
        lamina.build(schedule, [a, b, c], "cce")
    with pytest.raises(OptionError, match="unknown target 'opencl'"):
        lamina.lower(schedule, [a, b, c], target="opencl")


def test_what_is_lowered_can_be_read_built_and_saved(tmp_path):
    assert "func.func" not in str(lamina.lower(*doubling(), simple_mode=True))
    text = lamina.print_module(lamina.build_to_func(*doubling(), name="twice"))
    assert "simd.kernel @y" in text and "func.func @twice" in text
    kernel = lamina.build(lamina.import_model(text))
    kernel(X, result := np.empty_like(X))
    kernel.model.save(tmp_path / "twice.lamina")
    assert (
        result.tolist()
        == lamina.load(tmp_path / "twice.lamina")(X).tolist()
        == (X[::-1] * 2).tolist()
    )


def test_tuning_lists_schedules_that_all_work():
    a, b, c = matmul()
    (candidates,) = lamina.lower(
        te.create_schedule(c.op), [a, b, c], polyhedral=True, tuning=True
    ).values()
    assert len(set(candidates)) > 3

    def take_the_last(module):
        for stage, nest in zip(module.body.block.first_op.stages, candidates[-1], strict=True):
            stage.nest = type(stage.nest)(nest)

    with lamina.build_config(add_lower_pass=[("after:schedule", take_the_last)]):
        automatic([a, b], [c], arrays(a, b))


def test_options_come_from_keywords_attrs_and_the_config():
    a, b, c = matmul()
    y = te.ops.exp(te.ops.sum(c, 1))
    args = te.create_schedule(y.op), [a, b, y]

    def kernels(**keywords):
        return str(lamina.lower(*args, polyhedral=True, **keywords)).count("simd.kernel")

    with lamina.build_config(kernel_fusion_level=0):
        assert (kernels(), kernels(attrs={"kernel_fusion_level": 2})) == (3, 2)
    with pytest.warns(UserWarning, match="'dim' is not an option"):
        assert kernels(attrs={"dim": "0 0 8 8"}, config=lamina.JitConfig("O0")) == 3


def test_build_config_nests_and_ends():
    def has_vectors():
        return "vector<" in str(lamina.lower(*doubling()))

    with lamina.build_config(disable_vectorize=True):
        with lamina.build_config(auto_unroll_max_step=8) as inner:
            assert inner.disable_vectorize and not has_vectors()
            a, b, c = matmul()
            automatic([a, b], [c], arrays(a, b))
        with lamina.build_config(disable_vectorize=False):
            assert has_vectors()
    assert has_vectors()
    with (
        pytest.raises(OptionError, match="did you mean 'dump_pass_ir'"),
        lamina.build_config(dump_pass=True),
    ):
        pass


def test_bound_checkers_check_even_what_is_proven():
    schedule, (x, y) = doubling()
    assert "simd.check" not in str(lamina.lower(schedule, [x, y]))
    with lamina.build_config(instrument_bound_checkers=True):
        assert "simd.check" in str(lamina.lower(schedule, [x, y], polyhedral=True))
        built(schedule, [x], [y], [X])


def test_each_dump_can_be_compiled(tmp_path):
    with lamina.build_config(dump_pass_ir=True, dump_ir_dir=tmp_path):
        lamina.build(*doubling(), name="twice", polyhedral=True)
    first, *_, last = dumps = sorted((tmp_path / "twice").iterdir())
    assert first.name == "00_input.mlir" and any("te-to-loops" in x.name for x in dumps)
    assert "simd.kernel" in last.read_text()
    assert_close(lamina.compile(first)(X), X[::-1] * 2)


def test_the_schedule_decorator_describes_an_operator():
    x, scheduled = te.placeholder((40,), name="x"), []

    def by_default(outputs):
        scheduled.append(outputs)
        return te.create_schedule([y.op for y in outputs])

    @lamina.schedule(by_default)
    def halves(x):
        return x / 2, {"binds": {x: te.decl_buffer((4, 10), name="rows")}}, {}

    described = halves(x)
    assert (described["target"], described["op_name"], len(described["output"])) == (
        "cuda",
        "halves",
        1,
    )
    lamina.build(described, [x], "cpu")(X.reshape(4, 10), result := np.empty_like(X))
    assert result.tolist() == (X / 2).tolist() and scheduled == [described["output"]]
    assert "simt.kernel" in str(lamina.lower(described))


def test_cuda_meta_is_written_as_in_the_cache(tmp_path):
    code = 'extern "C" __global__ void __launch_bounds__(64) twice(float* x) {}'
    lamina.dump_cuda_meta(code, "the ptx", {"blockIdx.x": 3, "threadIdx.y": 64}, tmp_path / "meta")
    described = json.loads((tmp_path / "meta/twice.json").read_text())
    assert described["sha256"] == sha256((tmp_path / "meta/twice.ptx").read_bytes()).hexdigest()
    assert [described[x] for x in ("kernelName", "blockIdx.x", "blockIdx.y", "threadIdx.y")] == [
        "twice",
        3,
        1,
        64,
    ]
    with pytest.raises(InvalidModelError, match="no __global__ function"):
        lamina.dump_cuda_meta("int x;", "", {}, tmp_path)

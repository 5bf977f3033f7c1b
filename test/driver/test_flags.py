"""Each option has an effect that shows in the IR, the launches or the log."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import pytest
from lamina.driver.options import DECLARATIONS
from lamina.runtime.registry import KERNELS
from onnx_graphs import OnnxGraph
from sample_models import assert_close, perceptron, rows, saved


def built(fill):
    graph = OnnxGraph()
    outputs = fill(graph)
    return graph.model(*outputs if isinstance(outputs, list) else [outputs]), graph.feeds


def compiled(fill, **options):
    """A model that has been seen to give the right answer."""
    proto, feeds = built(fill)
    model = lamina.compile(proto, **options)
    assert_close(model.run(feeds), lamina.interpret(proto, feeds))
    return model


def launches(fill, **options):
    return compiled(fill, **options).stats.launches


def ir_after(stage, fill, **options):
    """The text of the operations, without the record of the options."""
    compiled(fill, **options)
    module = lamina.import_model(built(fill)[0])
    lamina.run_pipeline(module, f"lamina-{stage}", **options)
    return lamina.print_module(module).partition("\n")[2]


def dense(g):
    return g.Relu(g.Add(g.MatMul(g.random_input(5, 19), g.normal(19, 23)), g.normal(23)))


def branches(g):
    return [g.MatMul(g.random_input(5, depth), g.normal(depth, 23)) for depth in (19, 21)]


def constant_operand(g):
    return g.Add(g.random_input(19, 23), g.Exp(g.normal(19, 23)))


def test_cse():
    def twice(g):
        x = g.random_input(3, 5)
        return g.Add(g.Exp(x), g.Exp(x))

    assert [ir_after("simplify", twice, cse=on).count("nn.exp") for on in (True, False)] == [1, 2]


def test_fold_reshape_op():
    def chain(g):
        return g.Transpose(g.Transpose(g.random_input(3, 5, 7), perm=[1, 0, 2]), perm=[0, 2, 1])

    texts = [ir_after("simplify", chain, fold_reshape_op=on) for on in (True, False)]
    assert [text.count("nn.transpose") for text in texts] == [1, 2]


def test_const_folding_backend():
    assert launches(constant_operand, kernel_fusion_level=0, const_folding_backend="CPU") == 1
    assert launches(constant_operand, kernel_fusion_level=0, const_folding_backend="") == 2


def test_rt_const_folding():
    unfolded = {"kernel_fusion_level": 0, "const_folding_backend": ""}
    assert launches(constant_operand, **unfolded, rt_const_folding=True) == 1


def test_pattern_substitution():
    unfused = {"kernel_fusion_level": 0}
    assert launches(dense, **unfused) == 1
    assert launches(dense, **unfused, pattern_substitution=False) >= 3


def test_autodiff():
    proto, feeds = built(lambda g: [g.Sin(x := g.random_input(3, 5)), g.Mul(x, x)])
    model = lamina.compile(proto, autodiff=True)
    assert [output.name for output in model.outputs[2:]] == ["x0.grad"]
    assert_close(model.run(feeds)[2:], [np.cos(feeds["x0"]) + 2 * feeds["x0"]])


def test_transpose_vecdot():
    def vecdot(g):
        return g.MatMul(g.random_input(1, 19), g.normal(19, 23))

    assert "nn.matmul" in ir_after("layout", vecdot)
    text = ir_after("layout", vecdot, transpose_vecdot=True)
    assert "nn.matmul" not in text and "tensor<23x19xf32>" in text


def test_winograd():
    def conv(g):
        return g.Conv(g.random_input(1, 64, 28, 30), g.normal(128, 64, 3, 3), pads=[1] * 4)

    assert "nn.conv" not in ir_after("layout", conv)
    assert "nn.conv" in ir_after("layout", conv, winograd=False)


def test_polyhedral_scheduling():
    def is_tiled(**options):
        module = lamina.import_model(Path(__file__).parents[2] / "examples" / "smooth.mlir")
        lamina.run_pipeline(module, "lamina-schedule", **options)
        return "polyhedral.schedule" in lamina.print_module(module)

    assert is_tiled() and not is_tiled(polyhedral_scheduling=False)


def test_fast_math():
    def has_pairs(**options):
        proto, _ = built(lambda g: g.MatMul(g.random_input(5, 38), g.normal(38, 131)))
        module = lamina.import_model(proto)
        lamina.run_pipeline(module, "lamina-layout", **options)
        return "nn.pair_matmul" in lamina.print_module(module)

    assert has_pairs(fast_math=True, mcpu="znver4")
    assert not has_pairs(fast_math=True, mcpu="haswell") and not has_pairs(mcpu="znver4")


def test_kernel_selection():
    assert "nn.pack" in ir_after("layout", dense)
    assert "nn.pack" not in ir_after("layout", dense, kernel_selection=False)


def test_kernel_fusion_level():
    def mixed(g):
        chain = g.Exp(g.Neg(g.random_input(3, 5)))
        across_a_transpose = g.Sin(g.Transpose(g.Cos(g.random_input(7, 9))))
        return [chain, g.Tanh(g.random_input(3, 5)), across_a_transpose]

    assert [launches(mixed, kernel_fusion_level=level) for level in range(4)] == [6, 4, 2, 3]


def test_fuse_reductions():
    def norm(g):
        weights = g.Exp(g.random_input(5, 19))
        return g.Div(weights, g.ReduceSum(weights, [1]))

    assert launches(norm) == 1 < launches(norm, fuse_reductions=False)


def test_antares_mode():
    lamina.register_kernel("exp", "cpu", "float32", np.exp)
    try:
        models = [compiled(lambda g: g.Exp(g.random_input(3)), antares_mode=on) for on in (0, 1)]
    finally:
        KERNELS.clear()
    assert [model.stats.library_kernels for model in models] == [1, 0]


def test_num_stream():
    assert "stream" not in ir_after("plan", branches)
    assert "stream 1" in ir_after("plan", branches, num_stream=2)


def test_stream_assign_policy():
    options = {"num_stream": 2, "stream_assign_policy": "kernel_prof_based"}
    assert "nanoseconds" not in ir_after("plan", branches, num_stream=2)
    assert ir_after("plan", branches, **options).count("nanoseconds") == 2


def test_enable_kernel_profiling(caplog):
    compiled(branches, min_log_level=1)
    assert " takes " not in caplog.text
    compiled(branches, enable_kernel_profiling=True, min_log_level=1)
    assert caplog.text.count(" takes ") == caplog.text.count("as one program") == 2


def test_merge_prof_compiling(caplog):
    compiled(branches, enable_kernel_profiling=True, merge_prof_compiling=True, min_log_level=1)
    assert (caplog.text.count(" takes "), caplog.text.count("as one program")) == (2, 1)


def test_mem_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = saved(perceptron(), tmp_path)
    lamina.compile(path, params="batch:3")
    assert not (tmp_path / "memory.log").exists()
    lamina.compile(path, params="batch:3", mem_trace=True)
    log = (tmp_path / "memory.log").read_text()
    assert all(word in log for word in ("[allocate]", "[free]", "name:", "offset:", "size:"))


def test_mem_log_path(tmp_path):
    compiled(dense, mem_trace=True, mem_log_path=tmp_path / "plan.txt")
    assert (tmp_path / "plan.txt").stat().st_size


def test_min_log_level(caplog, cache_dir):
    for level in (2, 1, 0):
        caplog.clear()
        compiled(lambda g, size=level + 1: g.Exp(g.random_input(size)), min_log_level=level)
        shown = {record.levelno for record in caplog.records}
        assert shown == set([logging.DEBUG, logging.INFO][level:])


def test_exc_mode():
    def python_calls(mode):
        model, calls = compiled(dense, config=lamina.JitConfig("O0", mode)), []
        feeds = built(dense)[1]
        sys.setprofile(lambda frame, event, argument: calls.append(event))
        try:
            model.run(feeds)
        finally:
            sys.setprofile(None)
        return len(calls)

    assert python_calls("auto") == python_calls("sink") < python_calls("no_sink")


def threads_started(path, **options):
    script = f"""
import os, sys, numpy, lamina
before = len(os.listdir("/proc/self/task"))
model = lamina.compile(sys.argv[1], **{options})
model(numpy.ones((2000, 19), "f"))
print(len(os.listdir("/proc/self/task")) - before)"""
    return int(subprocess.check_output([sys.executable, "-c", script, path]))


linux_only = pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="counts in /proc")


@linux_only
def test_thread_num_per_node(tmp_path):
    path = saved(perceptron(), tmp_path)
    assert [threads_started(path, thread_num_per_node=count) for count in (1, 3)] == [0, 2]


@linux_only
def test_numa_node_num(tmp_path):
    assert (
        threads_started(saved(perceptron(), tmp_path), numa_node_num=2, thread_num_per_node=2) >= 3
    )


def test_mcpu():
    def loops_for(cpu):
        module = lamina.import_model(built(lambda g: g.Neg(g.random_input(999)))[0])
        lamina.run_pipeline(module, "lamina-loops", mcpu=cpu)
        return lamina.print_module(module)

    assert "vector<8xf32>" in loops_for("haswell")
    assert "vector<16xf32>" in loops_for("skylake-avx512")


def test_kv_cache():
    g = OnnxGraph()
    present = g.Concat(g.input(g.normal(2), "past", ["n"]), g.random_input(1), axis=0)
    model = lamina.compile(g.model(g.ReduceSum(present), present), kv_cache=3)
    assert [model(np.full(1, x, np.float32)).item() for x in (1, 2, 4)] == [1, 3, 7]


@pytest.mark.parametrize(("format", "error"), [("int8", 0.01), ("int4", 0.12)])
def test_weight_format(format, error):
    g = OnnxGraph()
    x, weight = g.random_input(1, 200), g.normal(200, 64) * np.float32(1e-20)
    weight[:32, 0] = 0
    model, feed = lamina.compile(g.model(g.MatMul(x, weight)), weight_format=format), g.feeds[x]
    assert model._build.program.weights.size < weight.size * int(format[-1]) / 8 * 1.3
    expected = feed @ weight * 1e20
    assert 0 < np.linalg.norm(model(feed) * 1e20 - expected) < error * np.linalg.norm(expected)


def test_mtriple():
    foreign = "x86_64" if os.uname().machine in ("aarch64", "arm64") else "aarch64"
    model = lamina.compile(perceptron(), mtriple=f"{foreign}-unknown-linux-gnu")
    with pytest.raises(lamina.DeviceError, match=foreign):
        model.run(rows(1))


def test_format(tmp_path):
    (tmp_path / "model").write_text("func.func @main() { func.return }")
    lamina.import_model(tmp_path / "model")
    with pytest.raises(lamina.InvalidModelError, match="not an ONNX model"):
        lamina.compile(tmp_path / "model", format="onnx")


def test_default_device():
    module = lamina.import_model(perceptron())
    lamina.run_pipeline(module, "lamina-loops", default_device="HLSL")
    assert "simt.kernel" in str(module)


def test_every_option_is_tested():
    others = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*_flags.py"))
    tests = {*globals(), *re.findall(r"def (test_\w+)", others)}
    for_models = (name for name, declared in DECLARATIONS.items() if not declared.only_projects)
    assert [name for name in for_models if f"test_{name}" not in tests] == []


def test_extra_outputs(tmp_path):
    g = OnnxGraph()
    image = g.Conv(g.random_input(1, 3, 7, 9), g.normal(5, 3, 3, 3), outputs=["raw"], name="conv")
    path = saved(g.model(y := g.Relu(image)), tmp_path)
    assert len(lamina.compile(path).outputs) == 1  # Now in the cache.
    expected = lamina.interpret(g.model(y, image), g.feeds)
    model = lamina.compile(path, extra_outputs=f" raw; {y};")
    assert [spec.name for spec in model.outputs] == [y, "raw"]
    assert_close(model.run(g.feeds), expected)
    by_node = lamina.compile(lamina.import_model(path), extra_outputs=["conv"])
    assert_close(by_node.run(g.feeds), expected)
    with pytest.raises(lamina.LaminaError, match="no tensor 'conv'; that node gives 'raw'"):
        lamina.compile(path, extra_outputs="conv")
    with pytest.raises(lamina.LaminaError, match="no tensor 'conf'; did you mean 'conv'"):
        lamina.compile(lamina.import_model(path), extra_outputs="conf")

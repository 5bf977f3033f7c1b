"""Each flag of lamina-compile changes the project, or the log, as its description says."""

import json
import re
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import lamina
import onnx
import pytest
from lamina.driver.options import DECLARATIONS
from lamina.runtime.registry import KERNELS
from lamina.tools.compile import main
from onnx_graphs import OnnxGraph
from projects import build, compile_c, needs, run
from sample_models import perceptron, saved


def dense(g):
    product = g.MatMul(g.input(g.normal(5, 19), "x"), g.weight(g.normal(19, 23), "w"))
    return g.Relu(g.Add(product, g.weight(g.normal(23), "b")), outputs=["y"])


def open_batch(g):
    return g.Neg(g.input(g.normal(3, 5), "x", ["batch", 5]))


def twice(g):
    x = g.random_input(3, 5)
    return g.Add(g.Exp(x), g.Exp(x))


def mixed(g):
    chain, row = g.Exp(g.Neg(g.random_input(3, 5))), g.Neg(g.random_input(9))
    return [chain, g.Tanh(g.random_input(3, 5)), g.Add(row, g.random_input(7, 9))]


def norm(g):
    weights = g.Exp(g.random_input(5, 19))
    return g.Div(weights, g.ReduceSum(weights, [1]))


def conv(g):
    return g.Conv(g.random_input(1, 64, 28, 30), g.normal(128, 64, 3, 3), pads=[1] * 4)


def transposes(g):
    return g.Transpose(g.Transpose(g.random_input(3, 5, 7), perm=[1, 0, 2]), perm=[0, 2, 1])


def constant_operand(g):
    return g.Add(g.random_input(19, 23), g.Exp(g.normal(19, 23)))


def long_sum(g):
    return g.MatMul(g.random_input(1, 64), g.normal(64, 64))


def growing(g):
    present = g.Concat(g.input(g.normal(2), "past", ["n"]), g.random_input(1), axis=0)
    return [g.ReduceSum(present), present]


def vecdot(g):
    return g.MatMul(g.random_input(1, 19), g.normal(19, 23))


def product(g):
    return g.MatMul(g.random_input(512, 256), g.normal(256, 512))


def branches(g):
    return [g.MatMul(g.random_input(5, depth), g.normal(depth, 23)) for depth in (19, 21)]


def broadcast(g):
    return g.Expand(g.random_input(1, 64), [37, 64])


def sine(g):
    """``hand_written`` has a kernel for it."""
    return g.Sin(g.random_input(3))


def noise(g):
    return g.RandomUniformLike(g.random_input(3))


@dataclass
class Outcome:
    folder: Path | None
    log: str

    def text(self, path):
        return (self.folder / path).read_text()

    def files(self, pattern):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.glob(pattern))

    def json(self, section):
        return json.loads(self.text("para_info.json"))[section]


def launches(outcome):
    return outcome.text("program.c").partition("void run_program")[2].count("LAUNCH(")


def has(text, path="program.c"):
    return lambda outcome: bool(re.search(text, outcome.text(path)))


def macro(name):
    return lambda x: int(re.search(rf"#define {name} (\d+)", x.text("runtime/config.h"))[1])


def logged(text):
    return lambda outcome: len(re.findall(text, outcome.log))


def trials(outcome):
    return len(re.findall(r"@matmul.*#te.nest", outcome.log))


def files(pattern):
    return lambda outcome: outcome.files(pattern)


def count(pattern):
    return lambda outcome: len(outcome.files(pattern))


def names(section):
    return lambda outcome: list(outcome.json(section))


def beside(pattern):
    return lambda outcome: [path.name for path in outcome.folder.parents[1].glob(pattern)]


class Differs(NamedTuple):
    """What no description pins down, but the flag must change."""

    path: str

    def __call__(self, outcome):
        return (outcome.folder / self.path).read_bytes()


class Row(NamedTuple):
    flag: str
    model: Any
    given: str
    """Other flags, with and without it. The device is the CPU unless they say otherwise."""
    seen: Any
    before: Any = None
    after: Any = None


CUDA, ROCM = "--device=cuda -march=sm_80", "--device=rocm"
UNFUSED, INFO = "-fkernel_fusion_level=0", "-min_log_level=1"
TRAINING = "-ftraining_mode -fautodiff"
SGD = '-ftraining_optimizer={"optimizer":"SGD","learning_rate":0.05}'
TUNED = "-fkernel_tuning -min_log_level=0"
PROFILED = f"-fenable_kernel_profiling {INFO}"
STENCIL = Path(__file__).parents[2] / "examples" / "smooth.mlir"

# fmt: off
TABLE = [
    Row("-format=mlir", dense, "", lambda x: x.folder is None, False, True),
    Row("-params=batch:4", open_batch, "", lambda x: x.json("input")["x"]["shape"],
        ["batch", 5], [4, 5]),
    Row("-fdefault_device=ROCm", twice, "", lambda x: x.folder.name, "cpu_codegen", "rocm_codegen"),
    Row("-min_log_level=3", twice, "-fnum_non_cpu=2", logged("no effect"), 1, 0),
    Row("-nofcse", twice, UNFUSED, launches, 2, 3),
    Row("-nofpattern_substitution", dense, UNFUSED, lambda x: launches(x) > 2, False, True),
    Row("-fkernel_fusion_level=0", mixed, "", launches, 2, 5),
    Row("-fkernel_fusion_level=1", mixed, "", launches, 2, 3),
    Row("-fkernel_fusion_level=3", mixed, "", launches, 2, 3),
    Row("-noffuse_reductions", norm, "", lambda x: launches(x) > 1, False, True),
    Row("-nofpolyhedral_scheduling", STENCIL, "", Differs("kernels.ll")),
    Row("-nofwinograd", conv, "", lambda x: macro("WEIGHT_BYTES")(x) == 128 * 64 * 9 * 4,
        False, True),
    Row("-fweight_format=int4", long_sum, "", lambda x: macro("WEIGHT_BYTES")(x) < 64 * 64,
        False, True),
    Row("-fkv_cache=8", growing, "", has("kv_cache.of.past"), False, True),
    Row("-ffast_math", product, CUDA, has("mma_tf32", "kernels.cu"), False, True),
    Row("-noffold_reshape_op", transposes, UNFUSED, launches, 1, 2),
    Row("-fconst_folding_backend=", constant_operand, UNFUSED, launches, 1, 2),
    Row("-frt_const_folding", constant_operand, "-O0", launches, 2, 1),
    Row("-ftranspose_vecdot", vecdot, "", Differs("Constant/weights.bin")),
    Row("-nofkernel_selection", sine, "", count("hand_written/*"), 1, 0),
    Row("-fantares_mode", sine, "", count("hand_written/*"), 1, 0),
    Row("-fkernel_tunning", dense, "-min_log_level=0 -fkernel_tuning_steps=1", trials, 0, 1),
    Row("-fkernel_tuning_steps=2", dense, f"{TUNED} -fkernel_tuning_steps=0", trials, 0, 2),
    Row("-fenable_kernel_profiling", branches, INFO, logged(" takes "), 0, 2),
    Row("-fmerge_prof_compiling", branches, PROFILED, logged("as one program"), 2, 1),
    Row("-fantares_codegen_server={closed}", dense, "", logged("without the tuning server"), 0, 1),
    Row("-fnum_stream=2", branches, "", has("beside_last"), False, True),
    Row("-fnum_stream=2", branches, CUDA, macro("STREAMS"), 1, 2),
    Row("-fstream_assign_policy=kernel_prof_based", branches, f"-fnum_stream=2 {INFO}",
        logged(" takes "), 0, 2),
    Row("-nofuse_default_stream", twice, CUDA, macro("USES_DEFAULT_STREAM"), 1, 0),
    Row("-fcuda_init_stream=loading", twice, ROCM, macro("SETS_UP_ON_DEFAULT_STREAM"), 1, 0),
    Row("-fnum_non_cpu=2", twice, f"{ROCM} -O0", has(r"\.gpu = 1"), False, True),
    Row("-fnuma_node_num=2", twice, "", macro("NUMA_NODES"), 1, 2),
    Row("-fthread_num_per_node=3", twice, "", macro("THREADS_PER_NODE"), 0, 3),
    Row("-exc_mode=no_sink", twice, "", macro("SINKS"), 1, 0),
    Row("-fmem_trace", twice, "", beside("*.log"), [], ["memory.log"]),
    Row("-fmem_log_path=plan.log", twice, "-fmem_trace", beside("*.log"),
        ["memory.log"], ["plan.log"]),
    Row("-fextern_result_memory", twice, "", has(r"float \*\*out0", "lamina_rt.h"), True, False),
    Row("-fpara_json_file=meta/io.json", twice, "", files("**/[!.]*.json"),
        ["para_info.json"], ["meta/io.json"]),
    Row("-fpara_json_file=../../io.json", twice, "", beside("*.json"), [], ["io.json"]),
    Row("-fkernels_as_files", mixed, "-O0", count("kernels/*.ll"), 0, 5),
    Row("-fkernels_files_number=4", mixed, f"{CUDA} -O0 -fkernels_as_files",
        count("kernels/*.cu"), 5, 4),
    Row("-fcodegen_debug", twice, "", macro("PRINTS_SUMMARIES"), 0, 1),
    Row("-fcodegen_timing", twice, "", macro("PRINTS_TIMES"), 0, 1),
    Row("-fextra_outputs=MatMul_0:0", dense, "", names("output"), ["y"], ["y", "MatMul_0:0"]),
    Row("-ftraining_mode", dense, "", names("weight"), [], ["w", "b"]),
    Row("-fautodiff", dense, "-ftraining_mode", names("output"), ["y"], ["y", "w.grad", "b.grad"]),
    Row(SGD, dense, TRAINING, lambda x: (names("output")(x)[1:], macro("VARIABLES")(x) > 0),
        (["w.grad", "b.grad"], False), ([], True)),
    Row("-ftraining_loss=mse", dense, TRAINING, names("input"), ["x"], ["x", "target"]),
    Row("-ftraining_weights=b", dense, "-ftraining_mode", names("weight"), ["w", "b"], ["b"]),
    Row("-fadd_allreduce", dense, f"{TRAINING} {SGD}", has("average_over_ranks"), False, True),
    Row("-frandom_seed=1", noise, "", Differs("Constant/weights.bin")),
    Row("-nofrocm_fixed_kernels", product, ROCM, Differs("kernels.hip")),
    Row("-nofrocm_candidate_kernels", broadcast, ROCM, count("hand_written/*"), 1, 0),
    Row("-mcpu=haswell", twice, "-mtriple=x86_64-linux-gnu -mcpu=nehalem",
        has('"avx2"', "runtime/config.h"), False, True),
    Row("-mtriple=aarch64-linux-gnu", twice, "-mtriple=x86_64-linux-gnu",
        has('triple = "aarch64', "kernels.ll"), False, True),
    Row("-march=sm_90", twice, CUDA, has("ARCHITECTURES 90", "CMakeLists.txt"), False, True),
    Row("-march=gfx908", twice, ROCM, has("offload-arch=gfx908", "CMakeLists.txt"), False, True),
]
# fmt: on
TIMED = ("kernel_tuning_seconds", "layout_tuning")
"""Only a clock shows what these do, so test/autotune has them, with one of its own."""


@pytest.fixture
def compiling(tmp_path_factory, monkeypatch, caplog, cache_dir):
    def compiling(model, flags):
        g, folder = OnnxGraph(), tmp_path_factory.mktemp("flags")
        if isinstance(model, Path):
            shutil.copy(model, folder / "model")
        else:
            outputs = model(g)
            outputs = outputs if isinstance(outputs, list) else [outputs]
            onnx.save(g.model(*outputs), folder / "model")
        monkeypatch.chdir(folder)
        caplog.clear()
        main(["model", "-fdefault_device=CPU", *flags.split()])
        return Outcome(next(folder.glob("lamina_rt/*"), None), caplog.text)

    return compiling


@pytest.fixture
def hand_written():
    lamina.register_kernel("sin", "cpu", "float32", "void sine(float *x, float *y) {}")
    yield
    KERNELS.clear()


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*reserved.getsockname())


@pytest.mark.parametrize(
    "row",
    [pytest.param(row, marks=[needs("cc")] * (row.model is sine), id=row.flag) for row in TABLE],
)
def test_flag(row, compiling, hand_written, closed_port):
    flags = row.given, f"{row.given} {row.flag.replace('{closed}', closed_port)}"
    outcomes = [compiling(row.model, each) for each in flags]
    before, after = map(row.seen, outcomes)
    assert before != after
    assert isinstance(row.seen, Differs) or (before, after) == (row.before, row.after)
    assert "no effect" not in outcomes[1].log


def test_the_table_has_every_option():
    in_table = {re.match(r"-(?:no)?(\w+)", row.flag)[1] for row in TABLE}
    missing = [name for name, x in DECLARATIONS.items() if in_table.isdisjoint(x.flag_names)]
    assert tuple(missing) == TIMED


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("-nofuse_default_stream", "it is for CUDA and ROCm, and the device is the CPU"),
        ("-fcuda_init_stream=loading", "it is for CUDA and ROCm"),
        ("-fnum_non_cpu=2", "it is for CUDA and ROCm"),
        ("-march=sm_90", "it is for CUDA, ROCm and HLSL"),
        (f"{CUDA} -frocm_fixed_kernels", "it is for ROCm, and the device is CUDA"),
        ("-nofrocm_candidate_kernels", "it is for ROCm"),
        (f"{CUDA} -fnuma_node_num=2", "it is for the CPU"),
        (f"{ROCM} -fthread_num_per_node=2", "it is for the CPU, and the device is ROCm"),
        (f"{CUDA} -mcpu=haswell", "it is for the CPU"),
        (f"{CUDA} -mtriple=aarch64-linux-gnu", "it is for the CPU"),
        ("-fkernels_files_number=2", "it needs -fkernels_as_files"),
        ("-fstream_assign_policy=kernel_prof_based", "it needs -fnum_stream"),
        ("-fmerge_prof_compiling", "it needs -fenable_kernel_profiling or -fstream_assign_policy"),
        ("-fmem_log_path=plan.log", "it needs -fmem_trace"),
        ("-fextern_result_memory", "there is no kernel_entry, since the dimension 'batch' is open"),
    ],
)
def test_a_flag_that_cannot_act_draws_a_warning(compiling, flags, reason):
    name = re.match(r"-(?:no)?(\w+)", flags.split()[-1])[1]
    outcome = compiling(open_batch, flags)
    assert outcome.folder and f"-{name} has no effect: {reason}" in outcome.log


def test_the_jit_warns_of_a_projects_flag(caplog):
    lamina.compile(perceptron(), codegen_timing=True)
    assert "-fcodegen_timing has no effect: it is for the projects of lamina-compile" in caplog.text


def test_the_default_device_is_cuda(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([str(saved(perceptron(), tmp_path)), "-f", "onnx", "-p", "batch:2"]) == 0
    assert "int cuda_init(void);" in Path("lamina_rt/cuda_codegen/lamina_rt.h").read_text()


@needs("cc")
def test_what_the_debug_and_timing_flags_print(compiling):
    def logarithm(g):
        shifted = g.Add(g.random_input(4), [-2.0, -1.0, 0.0, 1.0], name="shift")
        return g.Log(shifted, name="log")

    folder = compiling(logarithm, "-O0 -fcodegen_debug -fcodegen_timing").folder
    compile_c("main_test.c", build(folder), cwd=folder)
    printed = re.sub(r"kernel_\w+|[\d.]+ ms", "_", run(folder / "a.out"))
    assert printed.splitlines()[:4] == [
        "[timing] _, node 'shift': _",
        "[debug] _, node 'shift', output 0: 4 x float32, min -1, max 2, mean 0.5",
        "[timing] _, node 'log': _",
        "[debug] _, node 'log', output 0: 4 x float32, min 0, max 0.693147, mean 0.346574, "
        "NOT FINITE: 2",
    ]

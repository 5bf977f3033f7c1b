"""The CPU project, built and used as someone who deploys it would."""

import ctypes
import os
import platform
import re
import shutil
from pathlib import Path

import lamina
import numpy as np
import pytest
from lamina.core.targets.cpu_models import USED_FEATURES
from lamina.export import templates
from lamina.runtime.registry import KERNELS
from lamina.tools.compile import main
from lamina.tools.demo import DEMOS, onnx_model
from onnx_graphs import OnnxGraph, run_onnxruntime
from projects import CallError, Library, build, cmake, compile_c, export, needs, run
from sample_models import assert_close, feeds_for, perceptron, rows, saved

pytestmark = needs("cc")
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 CPU")

PROGRAMS = Path(__file__).with_name("programs")
SUMMARY = r"Summary: \[min, max, mean\] = \[[\d.]+, [\d.]+, [\d.]+\] ms\n$"


def assert_prints_outputs(text, source, feeds):
    """``main_test`` shows the start of the first output, for inputs of ones."""
    ones = {name: np.ones_like(array) for name, array in feeds.items()}
    expected = run_onnxruntime(source, ones)[0].ravel()[:10]
    shown = np.float32(text.splitlines()[1].split()[: len(expected)])
    assert_close([shown], [expected])
    assert re.search(SUMMARY, text)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """In a folder whose name CMake must take as it is."""
    if not shutil.which("cmake"):
        pytest.skip("needs cmake")
    output = tmp_path_factory.mktemp("cpu") / "my rt-é"
    cpu = ["-mcpu=haswell"] if platform.machine() == "x86_64" else []  # Valgrind lacks AVX-512.
    return cmake(export(perceptron(), output, "-p", "batch:600", "-fthread_num_per_node=3", *cpu))


def test_main_test_runs_from_anywhere_and_after_a_move(built, tmp_path):
    assert_prints_outputs(run(built / "main_test", cwd="/"), perceptron(), rows(600))
    shutil.copytree(built / "Constant", tmp_path / "Constant")
    for name in ("main_test", "libmy_rt.so"):
        shutil.copy(built / name, tmp_path)
    assert str(tmp_path) in run("ldd", tmp_path / "main_test")
    assert re.search(SUMMARY, run(tmp_path / "main_test", "--steps=1", cwd="/"))
    assert "cannot use 'batch=2'" in run(built / "main_test", "batch=2", status=2)


def test_only_the_header_is_exported(built):
    exported = run("nm", "-D", "--defined-only", built / "libmy_rt.so").split()[2::3]
    declared = re.findall(r"^\w.*?\b(\w+)\(", (built / "my_rt.h").read_text(), re.MULTILINE)
    assert sorted(exported) == sorted(declared)


def test_kernel_entry(built):
    native, x = ctypes.CDLL(str(built / "libmy_rt.so")), rows(600)["x"]
    y = ctypes.POINTER(ctypes.c_float)()
    arguments = ctypes.c_void_p(x.ctypes.data), ctypes.byref(y)
    assert native.kernel_entry(*arguments) != 0
    assert (native.cpu_init(), native.kernel_entry(*arguments)) == (0, 0)
    assert_close([np.ctypeslib.as_array(y, (600, 7))], run_onnxruntime(perceptron(), {"x": x}))
    native.cpu_free()
    assert native.get_device_type() == 2
    arena = lamina.compile(perceptron(), params="batch:600", mcpu="haswell").stats.arena_bytes
    assert native.get_workspace_size() == arena


def workers():
    names = (task.read_text() for task in Path("/proc/self/task").glob("*/comm"))
    return sum(name == "model-worker\n" for name in names)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_start_again_after_a_fork(built):
    with Library(built / "libmy_rt.so") as library:
        (expected,) = library.run(rows(600))
        assert workers() == 2
        if (child := os.fork()) == 0:
            agrees = np.array_equal(library.run(rows(600))[0], expected)
            os._exit(0 if agrees and workers() == 2 else 1)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (None, "cannot read: No such file or directory"),
        (lambda data: data[:-1], r"it must have \d+ bytes, and has \d+"),
        (lambda data: b"", r"it must have \d+ bytes, and has 0"),
        (lambda data: b"?" + data[1:], "it is not a weight file"),
        (lambda data: data[:16] + bytes(8) + data[24:], "it was written for another library"),
    ],
)
def test_a_bad_weight_file_is_named(built, tmp_path, damage, message):
    path = tmp_path / "weights.bin"
    if damage:
        path.write_bytes(damage((built / "Constant/weights.bin").read_bytes()))
    with pytest.raises(CallError, match=f"^{re.escape(str(path))}: {message}"):
        Library(built / "libmy_rt.so").create(tmp_path)
    assert str(path) in run(built / "main_test", f"--weights={tmp_path}", status=1)


def test_other_weights_of_the_same_model_can_replace_them(tmp_path):
    first, second = perceptron(), perceptron()
    matrix = next(x for x in second.graph.initializer if x.name == "w2")
    matrix.raw_data = (-np.frombuffer(matrix.raw_data, np.float32)).tobytes()
    library = Library(build(export(first, tmp_path / "first")))
    library.create(export(second, tmp_path / "second") / "Constant")
    assert_close(library.run(rows(3), batch=3), run_onnxruntime(second, rows(3)))
    library.function("destroy")(library.model)


@needs("valgrind")
def test_valgrind_finds_nothing(built):
    checks = "--error-exitcode=1", "--leak-check=full", "--errors-for-leak-kinds=all"
    assert "no leaks" in run("valgrind", *checks, built / "main_test", "--steps=1")


@x86_only
@needs("qemu-x86_64")
def test_an_older_cpu_is_refused(built):
    printed = run("qemu-x86_64", "-cpu", "Nehalem", built / "main_test", status=1)
    assert "compiled for haswell, and this CPU lacks avx, avx2, bmi, bmi2, f16c, fma" in printed


def test_every_feature_is_checked():
    listed = re.findall(r'\{"([\w.]+)",', templates.render("cpu/features.c"))
    assert sorted(listed) == sorted(name for names in USED_FEATURES.values() for name in names)


@pytest.mark.slow
@x86_only
@needs("cmake", "aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_aarch64_under_qemu(tmp_path):
    source = next(iter(DEMOS.values()))()
    folder = cmake(export(source, tmp_path / "arm", "-mcpu=neoverse-n1", "-fthread_num_per_node=2"))
    qemu = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
    printed = run(*qemu, folder / "main_test", "--steps=1")
    assert_prints_outputs(printed, source, feeds_for(lamina.compile(source)))
    assert "lacks dotprod" in run(*qemu, "-cpu", "cortex-a53", folder / "main_test", status=1)


@pytest.mark.slow
@needs("cmake", "c++")
def test_one_program_calls_two_models_from_four_threads(tmp_path):
    graph = "other (float[batch, 19] x) => (float[batch, 7] y) { p = MatMul(x, w) y = Tanh(p) }"
    sources = {"fixed": onnx_model(graph, w=(19, 7)), "open": perceptron()}
    rows(600)["x"].tofile(tmp_path / "x.bin")
    for name, source in sources.items():
        export(source, tmp_path / name, *(["-p", "batch:600"] if name == "fixed" else []))
        run_onnxruntime(source, rows(600))[0].tofile(tmp_path / f"{name}.bin")
    for name in ("two_models.cpp", "CMakeLists.txt"):
        shutil.copy(PROGRAMS / name, tmp_path)
    assert run(cmake(tmp_path) / "two_models", cwd=tmp_path) == "all agree\n"


def test_topology(tmp_path):
    folder = export(perceptron(), tmp_path / "rt", "-fnuma_node_num=2")
    compile_c(PROGRAMS / "topology.c", f"-I{folder}", "-o", "topology", cwd=tmp_path)

    def found_with(files):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(f"{text}\n")
        return run(tmp_path / "topology", tmp_path)

    assert found_with({}) == "4 0123 4567"
    assert run(tmp_path / "topology", tmp_path, env={"IS_BOUND": "1"}) == "4 0123 4567"
    cpu, node = "sys/devices/system/cpu/cpu", "sys/devices/system/node"
    nodes = {"online": "0-2", "node0/cpulist": "0-1,4-5", "node2/cpulist": "2-3,6-9"}
    assert found_with({f"{node}/{path}": text for path, text in nodes.items()}) == "4 0145 2367"
    siblings = {f"{cpu}{n}/topology/thread_siblings_list": f"{n % 4},{n % 4 + 4}" for n in range(8)}
    assert found_with(siblings) == "2 0145 2367"
    quota = {"proc/self/cgroup": "0::/pod/box", "sys/fs/cgroup/pod/cpu.max": "150000 100000"}
    assert found_with(quota) == "1 0145 2367"


@pytest.mark.slow
@needs("cmake", "mpicc", "mpiexec.hydra")
def test_ranks_average_their_gradients_and_fail_together(tmp_path):
    g = OnnxGraph()
    loss = g.ReduceSum(g.Mul(g.random_input(3), g.weight([1.0, 2.0, 3.0], "w")), keepdims=0)
    sgd = '-ftraining_optimizer={"optimizer": "SGD", "learning_rate": 0.5}'
    flags = "-ftraining_mode", "-fautodiff", sgd, "-fadd_allreduce"
    folder = cmake(export(g.model(loss), tmp_path / "rt", *flags))
    run("mpicc", PROGRAMS / "ranks.c", "-I.", "-Wl,-rpath,.", "./librt.so", cwd=folder)
    local = os.environ | {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
    printed = run("mpiexec.hydra", "-launcher", "fork", "-n", 2, "./a.out", cwd=folder, env=local)
    assert sorted(printed.splitlines()) == [
        "rank 0: 0 2 2; another rank has failed",
        "rank 1: 0 2 2; input 'x0' is null",
    ]


def test_kernel_entry_trains_the_callers_weights(tmp_path):
    g = OnnxGraph()
    loss = g.ReduceSum(g.Mul(g.random_input(3), g.weight([1.0, 2.0, 3.0], "w")), keepdims=0)
    sgd = '-ftraining_optimizer={"optimizer": "SGD", "learning_rate": 0.5}'
    flags = "-ftraining_mode", "-fautodiff", sgd, "-fextern_result_memory"
    native = ctypes.CDLL(str(build(export(g.model(loss), tmp_path / "rt", *flags))))
    x, w, y = ((ctypes.c_float * 3)(*values) for values in ([2, 0, 4], [5, 6, 7], []))
    assert (native.cpu_init(), native.kernel_entry(x, None, y), y[0]) == (0, 0, 14)
    assert (native.kernel_entry(x, w, y), y[0], list(w)) == (0, 38, [4, 6, 5])
    native.cpu_free()


@pytest.fixture
def registering():
    yield lamina.register_kernel
    KERNELS.clear()


@pytest.mark.slow
@needs("cmake")
def test_hand_written_c_is_linked_in(tmp_path, registering):
    class Halve:
        def __new__(cls, node):
            count = node.inputs[0].shape[0]
            return f"""float half(float x) {{ return x / 2; }}
            void halve(float *x, float *y) {{
                for (int n = 0; n < {count}; n++) y[n] = half(x[n]);
            }}"""

    registering("tanh", "cpu", "float32", Halve)
    g = OnnxGraph()
    folder = export(g.model(*(g.Tanh(g.random_input(size)) for size in (3, 5))), tmp_path / "rt")
    with Library(cmake(folder) / "librt.so") as library:
        assert_close(library.run(g.feeds), [x / 2 for x in g.feeds.values()])


def test_a_python_kernel_cannot_be_exported(tmp_path, registering, capsys):
    registering("gelu", "cpu", "float32", np.negative)
    assert (
        main([str(saved(perceptron(), tmp_path)), "--device=cpu", "-o", str(tmp_path / "rt")]) == 1
    )
    assert "node 'hidden': its hand-written kernel is a function of this" in capsys.readouterr().err
    assert not (tmp_path / "rt").exists()


@pytest.mark.slow
@needs("cmake")
@pytest.mark.parametrize("dtype", ["bool", "float16", "float8_e4m3fn", "int8", "uint64", "float64"])
def test_a_model_with_no_kernel_of_any_type(tmp_path, dtype):
    g = OnnxGraph()
    folder = export(g.model(g.Identity(g.input(np.ones((), dtype)))), tmp_path / "rt")
    assert run(cmake(folder) / "main_test").splitlines()[:2] == [f"Identity_0:0: {dtype}[]", "  1"]

"""What ptxas makes of the kernels: they must fit in registers and in shared memory."""

from itertools import product
from struct import unpack_from

import graphs
import numpy as np
import pytest
from gpu_kernels import scheduled
from lamina.backends.kernels import kernels_of
from lamina.core.dtypes import F16, F32, F64
from lamina.core.targets.gpu import GpuTarget
from lamina.dialects.simt.schedule import schedule_of
from lamina.lowering.gpu.generate import generate_kernel
from lamina.runtime.gpu.cuda.nvrtc import compile_cuda
from models import MODELS, export
from onnx_graphs import OnnxGraph
from sampling import sampled

REGISTERS = 1 << 16
"""Of a multiprocessor."""


def assert_fits(source, arch, **options):
    target = GpuTarget.named(arch)
    for kernel in kernels_of(scheduled(source, march=arch, **options)):
        code, name = generate_kernel(kernel, target), kernel.sym_name.data
        used = compile_cuda(code.source, arch).resources[code.name]
        assert (used.spilled_bytes, used.stack_bytes) == (0, 0), name
        assert used.static_shared_bytes + code.shared_bytes <= target.shared_bytes, name
        assert used.registers * code.block[0] <= REGISTERS, name


def square_product(dtype, size):
    g = OnnxGraph()
    a, b = (g.declare(name, dtype, [size, size]) for name in "ab")
    return g.model(g.Gelu(g.MatMul(a, b)))


def wide_attention(dtype):
    g = OnnxGraph()
    q, k, v = (g.declare(name, dtype, [32, "length", 128]) for name in "qkv")
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), np.array(0.1, dtype))
    return g.model(g.MatMul(g.Softmax(scores), v))


@pytest.mark.parametrize(
    ("dtype", "size", "arch", "fast_math"),
    sampled(
        [
            (F32, 4096, "sm_80", False),
            (F32, 4096, "sm_90", True),
            (F32, 4095, "sm_75", False),
            (F16, 4096, "sm_90", False),
            (F16, 4095, "sm_80", False),
            (F64, 4096, "sm_86", False),
        ],
        3,
    ),
    ids=str,
)
def test_the_largest_tiles(dtype, size, arch, fast_math):
    assert_fits(square_product(dtype, size), arch, fast_math=fast_math)


@pytest.mark.parametrize(
    ("dtype", "arch"), sampled([(F32, "sm_75"), (F32, "sm_90"), (F16, "sm_80")], 3), ids=str
)
def test_the_widest_attention(dtype, arch):
    assert_fits(wide_attention(dtype), arch)


def test_the_longest_rows_that_stay_in_registers():
    assert_fits(graphs.residual_layer_norm(512, 16384), "sm_80")


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", MODELS)
def test_the_benchmark_models(name, arch):
    assert_fits(export(name), arch)


@pytest.mark.slow
@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("name", graphs.FUSION | graphs.SWEEP)
def test_the_benchmark_graphs(name, fast_math):
    assert_fits((graphs.FUSION | graphs.SWEEP)[name](), "sm_90", fast_math=fast_math)


def last_kernel(source, arch):
    kernel = kernels_of(scheduled(source, march=arch))[-1]
    code = generate_kernel(kernel, GpuTarget.named(arch))
    binary = compile_cuda(code.source, arch)
    assert binary.resources[code.name].spilled_bytes == 0
    return schedule_of(kernel.stages[-1]), binary.cubin


def opcodes(cubin):
    """Of the section that holds the code. Each instruction has 16 bytes."""
    (start,), (size, count) = unpack_from("Q", cubin, 40), unpack_from("2H", cubin, 58)
    sections = (unpack_from("2I4Q", cubin, start + n * size) for n in range(count))
    ((offset, length),) = (x[4:] for x in sections if x[2] & 4)
    return np.frombuffer(cubin, np.uint16, length // 2, offset)[::8] & 0xFFF


@pytest.mark.parametrize(
    ("rows", "arch"), sampled([*product(["rows", 4096], ["sm_90", "sm_80"])], 4), ids=str
)
def test_the_main_loop_of_an_f16_product_is_mostly_mma(rows, arch):
    g = OnnxGraph()
    a, b = g.declare("a", F16, [rows, 4096]), g.declare("b", F16, [4096, 4096])
    schedule, cubin = last_kernel(g.model(g.MatMul(a, b)), arch)
    assert schedule.tile == (128, 256, 32)
    code, (barrier, branch, mma) = opcodes(cubin), (0xB1D, 0x947, 0x23C)
    # A step starts with its barrier, and ends with the first branch after its last mma.
    step = max(np.split(code, np.flatnonzero(code == barrier)), key=lambda x: np.sum(x == mma))
    last = np.flatnonzero(step == mma)[-1]
    assert np.sum(step == mma) == 64
    assert last + np.argmax(step[last:] == branch) <= 3 * 64


@pytest.mark.parametrize(
    ("length", "width", "is_causal", "arch"),
    sampled([*product(["length", 2048], [128, 64], [1, 0], ["sm_90", "sm_80"])], 16),
    ids=str,
)
def test_f16_attention_is_one_pass_with_no_spills(length, width, is_causal, arch):
    g = OnnxGraph(opset=23)
    q, k, v = (g.declare(name, F16, [2, 16, length, width]) for name in "qkv")
    schedule, _ = last_kernel(g.model(g.Attention(q, k, v, is_causal=is_causal)), arch)
    assert (schedule.unit, schedule.passes) == ("mma", 1)


def test_attention_needs_no_kernel_to_transpose_its_keys():
    assert len(kernels_of(scheduled(wide_attention(F16)))) == 1

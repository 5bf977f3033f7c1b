"""The simulator runs correct kernels, counts what they do, and catches planted faults."""

import ml_dtypes
import numpy as np
import pytest
from lamina.errors import DeviceError, UnsupportedError
from lamina.runtime.gpu.simulator.host_compiler import has_compiler
from lamina.runtime.gpu.simulator.native_kernel import KernelFault
from lamina.runtime.gpu_kernel import GpuKernel
from simulated_kernels import run_kernel

pytestmark = pytest.mark.skipif(not has_compiler(), reason="the GPU simulator needs g++")

X = np.arange(1024, dtype=np.float32)


def simulate(body, x=X, y=None, *, threads=64, blocks=1, shared_bytes=0, types=("float", "float")):
    source = f"""
    extern "C" __global__ void __launch_bounds__(1024)
    k(const {types[0]}* __restrict__ x, {types[1]}* __restrict__ y, long long*) {{
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        {body}
    }}"""
    y = np.empty(threads * blocks, np.float32) if y is None else y
    kernel = GpuKernel(source, "k", (blocks, 1, 1), (threads, 1, 1), shared_bytes)
    return y, run_kernel(kernel, [x], [y])


COPY_16 = """asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;\\n"
    :: "r"((unsigned)__cvta_generic_to_shared(s + 4 * t)), "l"(x + 4 * t), "r"(t ? 16 : 4));
    asm volatile("cp.async.commit_group;");"""
SHARED = "__shared__ __align__(16) float s[256];"
PACK = "struct alignas(16) Pack { unsigned short at[8]; };"

FAULTS = {
    "y[i + 1] = 0;": r"thread \(63, 0, 0\).*out-of-bounds store of 4 bytes at byte 256 of param",
    "y[i] = x[i - 1];": "out-of-bounds load of 4 bytes at byte -4 of parameter 0",
    "((float*)x)[i] = 0;": "an input is the target of a store",
    "y[i] = ((const float4*)(x + 1))[i].x; ((float4*)y)[0] = *(const float4*)(x + 1);": "misalign",
    f"{SHARED} s[t + 200] = 0;": "out-of-bounds store .* of shared array 1, which has 1024",
    "extern __shared__ float s[]; s[t] = 0;": "shared array 0, which has 0",
    f"{SHARED} s[t] = x[i]; y[i] = s[63 - t];": "missing barrier",
    f"{SHARED} s[t] = x[i]; __syncthreads(); y[i] = s[0]; if (t == 63) s[0] = 1;": "missing barr",
    f"{SHARED} s[t] = x[i]; __syncwarp(); y[i] = s[t ^ 32];": "missing barrier",
    f"{SHARED} s[t] = x[i]; y[i] = __shfl_sync(~0u, 1.f, 0) + s[t ^ 1];": "missing barrier",
    f"{SHARED} {COPY_16} __syncthreads(); y[i] = s[t];": "missing wait",
    f'{SHARED} {COPY_16} asm("cp.async.wait_group 1;"); y[i] = s[4 * t];': "missing wait",
    f'{SHARED} {COPY_16} asm("cp.async.wait_all;"); y[i] = s[t];': "missing barrier",
    "if (t < 32) __syncthreads();": "divergent barrier",
    "if (t < 32) __syncthreads();\n else __syncthreads();": "divergent barrier",
    "if (t % 2) y[i] = __shfl_sync(~0u, 1.f, 0); __syncthreads();": "divergent warp",
    "y[i] = 7 / t;": "division by zero",
}


@pytest.mark.parametrize(("body", "message"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_planted_fault_is_caught(body, message):
    with pytest.raises(KernelFault, match=message):
        simulate(body)
    y, _ = simulate("y[i] = x[i];")  # The machine has recovered.
    np.testing.assert_array_equal(y, X[:64])


@pytest.mark.parametrize(
    ("launch", "message"),
    [({"threads": 2048}, "2048"), ({"shared_bytes": 200_000}, "200000 bytes of shared memory")],
)
def test_a_launch_past_the_limits_is_refused(launch, message):
    with pytest.raises(KernelFault, match=message):
        simulate("y[i] = x[i];", **launch)


def test_barriers_order_shared_memory():
    body = f"""{SHARED} s[t] = x[i]; __syncwarp(); float a = s[t ^ 1]; __syncthreads();
        y[i] = a + s[63 - t];"""
    y, counts = simulate(body, blocks=3)
    x = X[:192].reshape(3, 64)
    np.testing.assert_array_equal(y, (x[:, np.arange(64) ^ 1] + x[:, ::-1]).ravel())
    assert counts.barriers == 3


def test_neighbouring_bytes_do_not_race_and_fresh_memory_is_nan():
    body = """__shared__ unsigned char s[64]; __shared__ float fresh;
        s[t] = t; y[i] = t ? s[t] : fresh;"""
    np.testing.assert_array_equal(simulate(body)[0], [np.nan, *range(1, 64)])


def test_an_asynchronous_copy_fills_with_zeros():
    body = f"""{SHARED} {COPY_16} asm volatile("cp.async.wait_group %0;" :: "n"(0) : "memory");
        __syncthreads(); y[i] = s[t];"""
    y, counts = simulate(body, X + 1)
    np.testing.assert_array_equal(y, [1, 0, 0, 0, *range(5, 65)])
    assert counts.async_copies == 64


def test_shuffles_and_votes():
    body = """float v = t;
        y[t] = __shfl_xor_sync(~0u, v, 5);
        y[32 + t] = __shfl_down_sync(~0u, v, 3, 8);
        y[64 + t] = __shfl_up_sync(~0u, (double)v, 2);
        y[96 + t] = __shfl_sync(t < 16 ? 0xffff : 0xffff0000, t, 1, 16);
        y[128 + t] = __ballot_sync(~0u, t < 3) + 8 * __any_sync(~0u, t) + __all_sync(~0u, t);"""
    y, _ = simulate(body, y=np.empty((5, 32), np.float32), threads=32)
    t = np.arange(32)
    expected = [t ^ 5, np.where(t % 8 < 5, t + 3, t), np.where(t < 2, t, t - 2), t // 16 * 16 + 1]
    np.testing.assert_array_equal(y, [*expected, np.full(32, 15)])


@pytest.mark.parametrize(
    ("body", "sectors"),
    [
        ("y[i] = x[i];", 4 + 4),
        ("y[i] = x[8 * i];", 32 + 4),
        ("y[i] = x[i + 1];", 5 + 4),
        ("float4 v = ((const float4*)x)[i]; y[i] = v.x + v.y + v.z + v.w;", 16 + 4),
        (f"{PACK} Pack v = ((const Pack*)x)[i]; if (t < 8) ((Pack*)y)[i] = v;", 16 + 4),
        ("if (t < 8) ((float4*)y)[i] = make_float4(x[0], 1, 2, 3);", 1 + 4),
    ],
)
def test_global_transactions(body, sectors):
    assert simulate(body, threads=32)[1].global_sectors == sectors


@pytest.mark.parametrize(
    ("load", "conflicts"),
    [
        ("y[i] = s[t];", 0),
        ("y[i] = s[0];", 0),
        ("y[i] = s[32 * t];", 31),
        ("y[i] = s[33 * t];", 0),
        ("float4 v = ((float4*)s)[t]; y[i] = v.x + v.w;", 0),
        ("float4 v = ((float4*)s)[2 * t]; y[i] = v.x + v.w;", 4),
    ],
)
def test_bank_conflicts(load, conflicts):
    body = f"extern __shared__ __align__(16) float s[]; {load}"
    counts = simulate(body, threads=32, shared_bytes=8192)[1]
    assert (counts.shared_requests, counts.bank_conflicts) == (1, conflicts)


HALVES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
STORE_PRODUCT = """int g = t / 4, c = t % 4 * 2;
    y[g * 8 + c] = d[0]; y[g * 8 + c + 1] = d[1];
    y[(g + 8) * 8 + c] = d[2]; y[(g + 8) * 8 + c + 1] = d[3];"""


def mma(shape, element):
    return f"""float d[4] = {{1, 1, 1, 1}};
        asm("mma.sync.aligned.{shape}.row.col.f32.{element}.{element}.f32 "
            "{{%0,%1,%2,%3}}, {{%4,%5,%6,%7}}, {{%8,%9}}, {{%0,%1,%2,%3}};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
        {STORE_PRODUCT}"""


def small_integers(*shape):
    return np.random.default_rng(shape).integers(-9, 9, shape).astype(np.float32)


@pytest.mark.parametrize("element", HALVES)
def test_ldmatrix_feeds_mma(element):
    a, b = small_integers(16, 16), small_integers(16, 8)
    body = f"""__shared__ __align__(16) unsigned short s[384]; unsigned a[4], b[2];
        for (int n = t; n < 384; n += 32) s[n] = x[n];
        __syncwarp();
        unsigned base = __cvta_generic_to_shared(s);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%0,%1,%2,%3}}, [%4];"
            : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
            : "r"(base + t % 16 * 32 + t / 16 * 16));
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {{%0,%1}}, [%2+512];"
            : "=r"(b[0]), "=r"(b[1]) : "r"(base + t * 16));
        {mma("m16n8k16", element)}"""
    x = np.concatenate([a.ravel(), b.ravel()]).astype(HALVES[element])
    y = np.empty((16, 8), np.float32)
    _, counts = simulate(body, x, y, threads=32, types=("unsigned short", "float"))
    np.testing.assert_array_equal(y, a @ b + 1)
    assert counts.matrix_instructions == 1


def test_tf32_fragments_drop_their_low_bits():
    a, b = small_integers(16, 8), small_integers(8, 8)
    body = f"""int r = t / 4, k = t % 4;
        unsigned a[] = {{x[r * 8 + k], x[r * 8 + 64 + k], x[r * 8 + k + 4], x[r * 8 + 68 + k]}};
        unsigned b[] = {{x[128 + k * 8 + r], x[128 + (k + 4) * 8 + r]}};
        {mma("m16n8k8", "tf32")}"""
    x = np.concatenate([a.ravel(), b.ravel()]) * np.float32(1 + 2**-12)
    y, _ = simulate(body, x, np.empty((16, 8), np.float32), threads=32, types=("unsigned", "float"))
    np.testing.assert_array_equal(y, a @ b + 1)


@pytest.mark.parametrize("element", HALVES)
def test_conversions_round_to_even(element):
    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype=np.uint16).view(HALVES[element]).astype(np.float32)
        x = np.concatenate([every, every / 2 + np.roll(every, 1) / 2, every * np.float32(1.001)])
        expected = x.astype(HALVES[element]).astype(np.float32)
    body = f"""unsigned short h;
        asm("cvt.rn.{element}.f32 %0, %1;" : "=h"(h) : "f"(x[i]));
        asm("cvt.f32.{element} %0, %1;" : "=f"(y[i]) : "h"(h));"""
    y, _ = simulate(body, x, threads=1024, blocks=192)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(expected[y == 0]))


def test_an_unknown_instruction_is_named():
    with pytest.raises(UnsupportedError, match=r"(?s)kernel\.cu:5.*brev_b32"):
        simulate('asm("brev.b32 %0, %0;" : "+r"(t));')


def test_a_missing_compiler_says_what_to_do(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(DeviceError, match=r"needs a C\+\+ compiler.*install g\+\+"):
        simulate("y[i] = 12345;")

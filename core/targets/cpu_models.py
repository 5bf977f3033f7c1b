"""The CPUs that ``-mcpu`` can name. LLVM knows their features, but llvmlite cannot ask it."""

from __future__ import annotations

from typing import NamedTuple


class Cpu(NamedTuple):
    features: str
    l1_kib: int
    l2_kib: int


_V2 = "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
_ICELAKE = f"{_V4} avx512bitalg avx512ifma avx512vbmi avx512vbmi2 avx512vnni avx512vpopcntdq gfni"
_SAPPHIRE_RAPIDS = f"{_ICELAKE} avx512bf16 avx512fp16 avxvnni"
_ARMV8_2 = "neon dotprod fullfp16 lse"

CPUS: dict[str, dict[str, Cpu]] = {
    "x86_64": {
        "x86-64": Cpu("", 32, 256),
        "x86-64-v2": Cpu(_V2, 32, 256),
        "x86-64-v3": Cpu(_V3, 32, 256),
        "x86-64-v4": Cpu(_V4, 32, 1024),
        "nehalem": Cpu(_V2, 32, 256),
        "sandybridge": Cpu(f"{_V2} avx", 32, 256),
        "ivybridge": Cpu(f"{_V2} avx f16c", 32, 256),
        "haswell": Cpu(_V3, 32, 256),
        "broadwell": Cpu(_V3, 32, 256),
        "skylake": Cpu(_V3, 32, 256),
        "alderlake": Cpu(f"{_V3} avxvnni gfni", 48, 1280),
        "skylake-avx512": Cpu(_V4, 32, 1024),
        "cascadelake": Cpu(f"{_V4} avx512vnni", 32, 1024),
        "cooperlake": Cpu(f"{_V4} avx512bf16 avx512vnni", 32, 1024),
        "icelake-client": Cpu(_ICELAKE, 48, 512),
        "icelake-server": Cpu(_ICELAKE, 48, 1280),
        "tigerlake": Cpu(_ICELAKE, 48, 1280),
        "sapphirerapids": Cpu(_SAPPHIRE_RAPIDS, 48, 2048),
        "emeraldrapids": Cpu(_SAPPHIRE_RAPIDS, 48, 2048),
        "graniterapids": Cpu(_SAPPHIRE_RAPIDS, 48, 2048),
        "znver1": Cpu(_V3, 32, 512),
        "znver2": Cpu(_V3, 32, 512),
        "znver3": Cpu(_V3, 32, 512),
        "znver4": Cpu(f"{_ICELAKE} avx512bf16", 32, 1024),
        "znver5": Cpu(f"{_ICELAKE} avx512bf16 avxvnni", 48, 1024),
    },
    "aarch64": {
        "generic": Cpu("neon", 32, 512),
        "cortex-a53": Cpu("neon", 32, 256),
        "cortex-a72": Cpu("neon", 32, 512),
        "cortex-a55": Cpu(_ARMV8_2, 32, 128),
        "cortex-a76": Cpu(_ARMV8_2, 64, 512),
        "cortex-a78": Cpu(_ARMV8_2, 64, 512),
        "neoverse-n1": Cpu(_ARMV8_2, 64, 1024),
        "neoverse-n2": Cpu(f"{_ARMV8_2} bf16 i8mm", 64, 1024),
        "neoverse-v1": Cpu(f"{_ARMV8_2} bf16 i8mm", 64, 1024),
        "neoverse-v2": Cpu(f"{_ARMV8_2} bf16 i8mm", 64, 1024),
        "apple-m1": Cpu(_ARMV8_2, 128, 3072),
        "apple-m2": Cpu(f"{_ARMV8_2} bf16 i8mm", 128, 4096),
    },
}
"""By architecture. The first of each is its baseline."""

USED_FEATURES = {
    architecture: frozenset(name for cpu in cpus.values() for name in cpu.features.split())
    for architecture, cpus in CPUS.items()
}
"""What generated code may use, and so what loading it checks."""

UNUSED_FEATURES = {
    "x86_64": "avx10.1 avx10.2 avxifma avxneconvert avxvnniint16 avxvnniint8 ccmp cf egpr fma4 "
    "ndd nf ppx prfchw push2pop2 sse4a tbm xop zu",
    "aarch64": "complxnum cssc fp16fml fptoint mops rcpc sha3 sme sve",
}
"""What LLVM would use unasked on some CPUs, for too little gain to tie a saved model to them."""

LINUX_ARM_FEATURES = {
    "asimddp": "dotprod",
    "asimdhp": "fullfp16",
    "atomics": "lse",
    "bf16": "bf16",
    "i8mm": "i8mm",
}
"""LLVM's names for the flags in ``/proc/cpuinfo``, of which it reports only a few itself."""

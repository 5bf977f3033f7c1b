"""The helpers for ``simt.wgmma``.

Only ``sm_90a`` has the instruction. Elsewhere they compute the same sums from the same memory with
``mma.sync``, so that a model that was compiled for Hopper still runs on later GPUs.
"""

from __future__ import annotations

from ....dialects.simt.warpgroup import COLUMNS
from ....runtime.gpu_kernel import HOPPER_MACRO

WGMMA_SYNTAX = {
    "simt.descriptor": "descriptor<{swizzle}, {leading}>(&{0}[{1}])",
    "simt.wgmma": (
        "wgmma_{element}_{columns}<{transposes_lhs}, {transposes_rhs}, {adds}>({operands})"
    ),
    "simt.wgmma_fence": "fence_products()",
    "simt.wgmma_commit": "commit_products()",
    "simt.wgmma_wait": "wait_for_products<{pending}>()",
    "simt.operand_fence": "fence_operands({0})",
    "simt.proxy_fence": "fence_proxy()",
}

_ON_HOPPER = f"#ifdef {HOPPER_MACRO}"
_FRAGMENTS = "a0", "a1", "a2", "a3"


def _on_hopper(head: str, instruction: str, operands: str = "") -> str:
    statement = f'asm volatile("{instruction};" :: {operands}: "memory");'
    return f"{head} {{\n{_ON_HOPPER}\n  {statement}\n#endif\n}}"


def _wgmma(device: str, element: str, columns: int, *, has_fragments: bool) -> str:
    count = columns // 2
    lhs = [f'"r"({x})' for x in _FRAGMENTS] if has_fragments else ['"l"(lhs)']
    flags = ['"n"(Adds)', *['"n"(Lhs)'] * (not has_fragments), '"n"(Rhs)']
    numbers = [f"%{n}" for n in range(count + len(lhs) + 1 + len(flags))]
    sums, left = (", ".join(x) for x in (numbers[:count], numbers[count : count + len(lhs)]))
    rhs, adds, *transposes = numbers[count + len(lhs) :]
    operands = [f"{{{sums}}}", f"{{{left}}}" if has_fragments else left, rhs, adds, "1, 1"]
    parameters = ", ".join(f"unsigned {x}" for x in _FRAGMENTS)
    fragments = f"{{{{{', '.join(_FRAGMENTS)}}}}}" if has_fragments else "left_fragments<Lhs>(lhs)"
    return f"""template <int Lhs, int Rhs, int Adds> {device} void wgmma_{element}_{columns}(
    float* sums, int first, Descriptor rhs, {parameters if has_fragments else "Descriptor lhs"}) {{
  float* const d = sums + first;
{_ON_HOPPER}
  asm volatile("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{element}.{element} \
{", ".join(operands + transposes)};"
               : {", ".join(f'"+f"(d[{n}])' for n in range(count))}
               : {", ".join([*lhs, '"l"(rhs)', *flags])} : "memory");
#else
  by_warps<{columns}, Rhs, Adds, mma_{element}>(d, {fragments}, rhs);
#endif
}}"""


def wgmma_helpers(device: str) -> dict[str, str]:
    """``device`` stands before each function."""
    products = {
        f"wgmma_{element}_{columns}": "\n\n".join(
            _wgmma(device, element, columns, has_fragments=x) for x in (False, True)
        )
        for element in ("f16", "bf16")
        for columns in COLUMNS
    }
    return {
        "Descriptor": "typedef unsigned long long Descriptor;",
        "descriptor": f"""template <int Swizzle, int Leading>
{device} Descriptor descriptor(const void* start) {{
  const Descriptor mode = Swizzle == 128 ? 1 : Swizzle == 64 ? 2 : 3, stride = 8 * Swizzle / 16;
  return mode << 62 | stride << 32 | (Leading / 16 << 16 | (shared_address(start) & 0x3ffff) / 16);
}}""",
        "described_matrices": f"""template <int Transposes>
{device} Pack<unsigned, 4> described_matrices(Descriptor matrix, unsigned outer, unsigned depth) {{
  const unsigned width = 256 >> (matrix >> 62), leading = (matrix >> 16 & 0x3fff) * 16;
  const unsigned row = (Transposes ? depth : outer) + threadIdx.x % 8;
  const unsigned byte = 2 * (Transposes ? outer : depth);
  const unsigned at = (matrix & 0x3fff) * 16 + byte / width * leading + row * width + byte % width;
  const void* const start = __cvta_shared_to_generic(at ^ (at >> 3 & (width - 16)));
  return Transposes ? load_matrix_columns(start) : load_matrix_rows(start);
}}""",
        "left_fragments": f"""template <int Transposes>
{device} Pack<unsigned, 4> left_fragments(Descriptor lhs) {{
  const unsigned warp = threadIdx.x / 32 % 4, matrix = threadIdx.x / 8 % 4;
  return described_matrices<Transposes>(lhs, warp * 16 + matrix % 2 * 8, matrix / 2 * 8);
}}""",
        "by_warps": f"""template <int Columns, int Transposes, int Adds, auto mma>
{device} void by_warps(float* sums, Pack<unsigned, 4> a, Descriptor rhs) {{
  const unsigned matrix = threadIdx.x / 8 % 4;
  #pragma unroll
  for (int j = 0; j < Columns; j += 16) {{
    const auto b = described_matrices<Transposes>(rhs, j + matrix / 2 * 8, matrix % 2 * 8);
    #pragma unroll
    for (int half = 0; half < 2; half += 1) {{
      float* const d = sums + j / 2 + half * 4;
      const auto c = mma(a.at[0], a.at[1], a.at[2], a.at[3], b.at[2 * half], b.at[2 * half + 1],
                         Adds ? d[0] : 0, Adds ? d[1] : 0, Adds ? d[2] : 0, Adds ? d[3] : 0);
      d[0] = c.at[0], d[1] = c.at[1], d[2] = c.at[2], d[3] = c.at[3];
    }}
  }}
}}""",
        **products,
        "fence_products": _on_hopper(f"{device} void fence_products()", "wgmma.fence.sync.aligned"),
        "commit_products": _on_hopper(
            f"{device} void commit_products()", "wgmma.commit_group.sync.aligned"
        ),
        "wait_for_products": _on_hopper(
            f"template <int Pending> {device} void wait_for_products()",
            "wgmma.wait_group.sync.aligned %0",
            '"n"(Pending) ',
        ),
        "fence_proxy": _on_hopper(f"{device} void fence_proxy()", "fence.proxy.async.shared::cta"),
        "fence_operands": "\n\n".join(
            f"""template <int N> {device} void fence_operands({element} (&held)[N]) {{
  #pragma unroll
  for (int n = 0; n < N; n += 1) asm volatile("" : "+{constraint}"(held[n]) :: "memory");
}}"""
            for element, constraint in (("float", "f"), ("unsigned", "r"))
        ),
    }

"""The kernel that copies and fills buffers."""

from __future__ import annotations

from functools import cache

from ..core.index import Index, ceildiv
from ..core.targets import CpuTarget, Target
from .kernel import KERNEL_SYMBOL
from .program import Kernel, Launch, Place
from .system.jit import assemble

COPY_KERNEL = "plan.copy"
BLOCK_BYTES = 256 << 10

# A task copies one block. Its source lies `stride` after the last one's, and 0 repeats one block.
# An input that is written in place is its own output, and needs no copy.
_SOURCE = f"""
define i32 @{KERNEL_SYMBOL}(ptr %buffers, ptr %extents, ptr %scratch, i64 %first, i64 %last) {{
entry:
  %pair = load [2 x ptr], ptr %buffers
  %source = extractvalue [2 x ptr] %pair, 0
  %destination = extractvalue [2 x ptr] %pair, 1
  %sizes = load [2 x i64], ptr %extents
  %bytes = extractvalue [2 x i64] %sizes, 0
  %stride = extractvalue [2 x i64] %sizes, 1
  %is_in_place = icmp eq ptr %source, %destination
  br i1 %is_in_place, label %done, label %block
block:
  %task = phi i64 [ %first, %entry ], [ %next, %block ]
  %read = mul i64 %task, %stride
  %written = mul i64 %task, {BLOCK_BYTES}
  %from = getelementptr i8, ptr %source, i64 %read
  %to = getelementptr i8, ptr %destination, i64 %written
  %left = sub i64 %bytes, %written
  %count = call i64 @llvm.umin.i64(i64 %left, i64 {BLOCK_BYTES})
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %count, i1 false)
  %next = add i64 %task, 1
  %more = icmp ult i64 %next, %last
  br i1 %more, label %block, label %done
done:
  ret i32 0
}}
"""


def copy_source(symbol: str) -> str:
    return _SOURCE.replace(f"@{KERNEL_SYMBOL}(", f"@{symbol}(")


@cache
def copy_kernel(target: Target) -> Kernel:
    return Kernel(assemble(_SOURCE, target) if isinstance(target, CpuTarget) else None)


def copy_launch(source: Place, destination: Place, size: Index, *, repeat: bool = False) -> Launch:
    """With ``repeat``, the source is one block that fills the destination."""
    stride = 0 if repeat else BLOCK_BYTES
    return Launch(COPY_KERNEL, (source, destination), (size, stride), ceildiv(size, BLOCK_BYTES))

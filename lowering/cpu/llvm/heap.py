"""The heap of a task: a list of its allocations, so that none outlives it, even if it fails."""

from __future__ import annotations

from . import ir

ALLOCATE, FREE, FREE_ALL = "heap.allocate", "heap.free", "heap.free_all"

# An allocation starts with a cache line that links to the next. `heap` holds the first link.
_DEFINITIONS = {
    "aligned_alloc": "declare noalias ptr @aligned_alloc(i64, i64)",
    "free": "declare void @free(ptr)",
    ALLOCATE: f"""
define internal noalias ptr @{ALLOCATE}(ptr %heap, i64 %bytes) noinline {{
  %padded = call i64 @llvm.uadd.sat.i64(i64 %bytes, i64 127)
  %size = and i64 %padded, -64
  %link = call ptr @aligned_alloc(i64 64, i64 %size)
  %failed = icmp eq ptr %link, null
  br i1 %failed, label %fail, label %note
fail:
  ret ptr null
note:
  %next = load ptr, ptr %heap
  store ptr %next, ptr %link
  store ptr %link, ptr %heap
  %memory = getelementptr i8, ptr %link, i64 64
  ret ptr %memory
}}""",
    FREE: f"""
define internal void @{FREE}(ptr %heap, ptr %memory) noinline {{
entry:
  br label %look
look:
  %previous = phi ptr [ %heap, %entry ], [ %link, %compare ]
  %link = load ptr, ptr %previous
  %is_end = icmp eq ptr %link, null
  br i1 %is_end, label %done, label %compare
compare:
  %start = getelementptr i8, ptr %link, i64 64
  %is_found = icmp eq ptr %start, %memory
  br i1 %is_found, label %unlink, label %look
unlink:
  %next = load ptr, ptr %link
  store ptr %next, ptr %previous
  call void @free(ptr %link)
  br label %done
done:
  ret void
}}""",
    FREE_ALL: f"""
define internal void @{FREE_ALL}(ptr %heap) noinline {{
entry:
  br label %look
look:
  %link = load ptr, ptr %heap
  %is_end = icmp eq ptr %link, null
  br i1 %is_end, label %done, label %unlink
unlink:
  %next = load ptr, ptr %link
  store ptr %next, ptr %heap
  call void @free(ptr %link)
  br label %look
done:
  ret void
}}""",
}


def define_heap(module: ir.Module) -> None:
    module.globals |= _DEFINITIONS

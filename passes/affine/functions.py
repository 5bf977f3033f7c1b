"""Which functions the passes on loops may change, and what their operations do to memory."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import MemRefType, ModuleOp, TensorType
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from .loops import ALLOCATIONS, LOADS, LOOPS, STORES, VIEWS

_WITHOUT_ACCESSES = (
    *(*LOOPS, *ALLOCATIONS, *VIEWS, "memref.dealloc", "memref.dim", "cf.assert", "ub.poison"),
    *("affine.if", "affine.yield", "affine.apply", "affine.min", "affine.max"),
)


def loop_functions(module: ModuleOp) -> Iterator[FuncOp]:
    """Those with loops over memrefs. One that is called is left out: its arguments may overlap."""
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    if not any(
        isinstance(x, MemRefType) for f in functions for op in f.walk() for x in op.operand_types
    ):
        return
    called = {op.callee.root_reference for op in module.walk() if isinstance(op, CallOp)}
    yield from (function for function in functions if function.sym_name not in called)


def is_pure(op: Operation) -> bool:
    """Arithmetic on numbers."""
    is_scalar = not any(isinstance(x, MemRefType | TensorType) for x in op.result_types)
    names = ("affine.apply", "affine.min", "affine.max", "memref.dim", "ub.poison")
    return is_scalar and (op.dialect_name() in ("arith", "math") or op.name in names)


def has_plain_accesses(op: Operation) -> bool:
    """Whether it touches memory only by loads and stores of elements, of memrefs that it names."""
    for x in op.walk():
        is_known = x.name in (*LOADS, *STORES, *_WITHOUT_ACCESSES) or x.dialect_name() == "scf"
        passed = (*x.result_types, *(t for r in x.regions for b in r.blocks for t in b.arg_types))
        is_passing = x.name not in (*ALLOCATIONS, *VIEWS) and any(
            isinstance(t, MemRefType | TensorType) for t in passed
        )
        if is_passing or not (is_known or is_pure(x)):
            return False
    return True

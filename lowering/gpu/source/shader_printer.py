"""A ``simt.kernel`` as a compute shader, whose memory is declared outside its function.

Buffers are read and written in 32-bit words, so every type works with no optional storage feature.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ....core.dtypes import F32, DType
from ....dialects import nn, simt
from ....dialects.common.types import dtype_of
from ....dialects.simt.ops import GLOBAL, SHARED, element_of, space_of
from ....runtime.gpu.hlsl.host.shaders import GROUPS_PER_ROW
from .expressions import bare
from .printer import Function, Printer, extent_name, extents_of

_WORD = 4


class ShaderPrinter(Printer):
    """Follows ``runtime.hlsl.interface``."""

    def function(self, kernel: simt.KernelOp, name: str) -> Function:
        extents, threads = extents_of(kernel), kernel.threads.int
        self.declare_interface(kernel, extents)
        for op in kernel.body.block.ops:
            if isinstance(op, simt.AllocOp) and space_of(op.result) == SHARED:
                super().allocate(op)
        if any(isinstance(op, simt.ShuffleOp) for op in kernel.walk()):
            self.line(self.syntax["exchange"].format(threads=threads))
        self.line("")
        with self.braces(self.syntax["kernel"].format(threads=threads, name=name)):
            self.line(self.syntax["prologue"].format(row=GROUPS_PER_ROW))
            self.block(kernel.body.block)
        return Function("\n".join(self.lines) + "\n", extents, 0)

    def declare_interface(self, kernel: simt.KernelOp, extents: Sequence[str]) -> None:
        buffers = [self.name_parameter(array)[1] for array in kernel.body.block.args]
        buffers += ["status"] * any(isinstance(op, simt.ReportOp) for op in kernel.walk())
        constants = ["blocks", *(f"{name}_start" for name in buffers), *map(extent_name, extents)]
        with self.braces(self.syntax["constants"]):
            for constant in constants:
                self.line(f"uint {constant};")
        self.lines[-1] += ";"
        for register, name in enumerate(buffers, 1):
            self.line(self.syntax["buffer"].format(name=name, register=register))

    def operation(self, op: Operation, operands: list[str]) -> None:
        """Operands are hidden from the driver, so it cannot fuse a product with its sum itself."""
        if _is_fused(op):
            self.texts[op.results[0]] = self.expressions.function("mul", operands, F32, F32)
            return
        for side, x in enumerate(op.operands if isinstance(op, nn.AddOp) else ()):
            if isinstance(x.owner, Operation) and _is_fused(x.owner):
                parts = *(self.texts[factor] for factor in x.owner.operands), operands[1 - side]
                self.pure(op.results[0], self.syntax["multiply_add"].format(*map(bare, parts)))
                return
        super().operation(op, operands)

    def allocate(self, op: simt.AllocOp) -> None:
        if space_of(op.result) != SHARED:
            super().allocate(op)

    def unroll(self, count: int) -> None:
        if count < 2:  # In HLSL, a count would promise that the loop is no longer than that.
            self.line("[loop]" if count else "[unroll]")

    def access(self, op: simt.LoadOp | simt.StoreOp, array: str, offset: str, *values: str) -> None:
        dtype, count = element_of(op.array), len(op.values)
        if space_of(op.array) == GLOBAL:
            scale = f"{dtype.itemsize} * " if dtype.itemsize > 1 else ""
            address = f"{array}_start + {scale}(uint){self.texts[op.offset]}"
            if isinstance(op, simt.StoreOp):
                self.store(array, address, dtype, values)
            else:
                self.load(array, address, dtype, op.values)
            return
        for lane, value in enumerate(op.values):
            element = f"{array}[{offset} + {lane}]" if count > 1 else f"{array}[{offset}]"
            if isinstance(op, simt.StoreOp):
                self.line(f"{element} = {values[lane]};")
            else:
                self.define([value], element)

    def load(self, array: str, address: str, dtype: DType, results: Sequence[SSAValue]) -> None:
        size = dtype.itemsize * len(results)
        count = _vector_suffix(size)
        text = (
            f"{array}.Load{count}({address})"
            if size >= _WORD
            else f"load_bytes({array}, {address})"
        )
        if len(results) == 1:
            self.define(results, self.from_words(text, dtype))
            return
        self.line(f"const uint{count} {(words := self.fresh('words'))} = {text};")
        for lane, value in enumerate(results):
            word, byte = divmod(lane * dtype.itemsize, _WORD)
            part = "xyzw"[word : word + max(dtype.itemsize // _WORD, 1)]
            bits = (f"{words}.{part}" if count else words) + (f" >> {8 * byte}" if byte else "")
            self.texts[value] = self.from_words(bits, dtype)

    def store(self, array: str, address: str, dtype: DType, values: Sequence[str]) -> None:
        size, together = dtype.itemsize * len(values), max(_WORD // dtype.itemsize, 1)
        shifts = ["", *(f" << {8 * dtype.itemsize * lane}" for lane in range(1, together))]
        parts = [self.to_words(x, dtype) + shifts[n % together] for n, x in enumerate(values)]
        words = ", ".join(
            " | ".join(parts[n : n + together]) for n in range(0, len(parts), together)
        )
        if size < _WORD:
            self.line(f"store_bytes({array}, {address}, {size}, {words});")
        elif count := _vector_suffix(size):
            self.line(f"{array}.Store{count}({address}, uint{count}({words}));")
        else:
            self.line(f"{array}.Store({address}, {words});")

    def builtin(self, op: Operation, operands: Sequence[str]) -> None:
        if not isinstance(op, simt.ShuffleOp):
            super().builtin(op, operands)
            return
        dtype = dtype_of(op.result)
        words = self.syntax[op.name].format(self.to_words(operands[0], dtype), mask=op.mask.int)
        self.define([op.result], self.from_words(words, dtype))

    def from_words(self, words: str, dtype: DType) -> str:
        return self.syntax["from_words"].format(words, T=self.language.types[dtype])

    def to_words(self, value: str, dtype: DType) -> str:
        return self.syntax["to_words"].format(bare(value), T=self.language.types[dtype])


def _is_fused(op: Operation) -> bool:
    """A constant factor is left out, since the driver would fold a zero."""
    if not isinstance(op, nn.MulOp) or op.dtype != F32:
        return False
    user = op.result.get_user_of_unique_use()
    is_summed = isinstance(user, nn.AddOp) and user.parent is op.parent
    return is_summed and not any(isinstance(x.owner, nn.ConstantOp) for x in op.operands)


def _vector_suffix(size: int) -> str:
    return str(size // _WORD) if size > _WORD else ""

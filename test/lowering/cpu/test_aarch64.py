"""Kernels for AArch64, run under qemu-user and compared with the interpreter."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import lamina
import llvmlite.binding as llvm
import numpy as np
import pytest
from generated_graphs import assert_close, build
from lamina.core.targets.cpu import CpuTarget
from lamina.dialects import te
from lamina.dialects.common.types import decode_type
from lamina.dialects.entry import main_function
from lamina.dialects.interpreter import RULES
from lamina.dialects.interpreter.core import Interpreter
from lamina.lowering.cpu.llvm import compile_kernel
from sampling import sampled
from xdsl.traits import SymbolTable

TOOLS = QEMU, ASSEMBLER, LINKER = "qemu-aarch64", "aarch64-linux-gnu-as", "aarch64-linux-gnu-ld"
pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, TOOLS)), reason="needs qemu-user and binutils-aarch64-linux-gnu"
)

# Reads the buffers from standard input, runs every task, and writes them back, with no libc.
PROGRAM = """
@memory = global [{size} x i8] zeroinitializer, align 64
@scratch = global [{scratch} x i8] zeroinitializer, align 64
@buffers = global [{count} x ptr] [{addresses}]
declare i32 @kernel(ptr, ptr, ptr, i64, i64)
declare i64 @syscall(i64, i64, ptr, i64)

define void @_start() {{
  call i64 @syscall(i64 63, i64 0, ptr @memory, i64 {size})
  %status = call i32 @kernel(ptr @buffers, ptr null, ptr @scratch, i64 0, i64 {tasks})
  call i64 @syscall(i64 64, i64 1, ptr @memory, i64 {size})
  %code = zext i32 %status to i64
  call i64 @syscall(i64 93, i64 %code, ptr null, i64 0)
  unreachable
}}
"""
SYSCALL = b".global syscall; syscall: mov x8, x0; mov x0, x1; mov x1, x2; mov x2, x3; svc 0; ret\n"


@dataclass
class Emulator:
    target: CpuTarget
    folder: Path

    def __call__(self, interpreter, call, *inputs):
        code = compile_kernel(SymbolTable.lookup_symbol(call, call.callee), self.target)
        arrays = [*inputs, *(np.zeros(*decode_type(type)) for type in call.result_types)]
        chunks = [x.tobytes() + bytes(-x.nbytes % 8) for x in arrays]
        starts = np.cumsum([0, *map(len, chunks)])
        program = PROGRAM.format(
            size=starts[-1],
            scratch=code.scratch_bytes,
            count=len(arrays),
            addresses=", ".join(
                f"ptr getelementptr (i8, ptr @memory, i64 {n})" for n in starts[:-1]
            ),
            tasks=code.tasks,
        )
        main, kernel, syscall, linked, data, result = (self.folder / name for name in "abcdef")
        main.write_bytes(self.target.machine().emit_object(llvm.parse_assembly(program)))
        kernel.write_bytes(code.code)
        data.write_bytes(b"".join(chunks))
        subprocess.run([ASSEMBLER, "-o", syscall], input=SYSCALL, check=True)
        subprocess.run([LINKER, "-static", main, kernel, syscall, "-o", linked], check=True)
        with data.open("rb") as stdin, result.open("wb") as stdout:
            subprocess.run([QEMU, "-cpu", "max", linked], stdin=stdin, stdout=stdout, check=True)
        memory = result.read_bytes()
        return [
            np.frombuffer(memory, x.dtype, x.size, start).reshape(x.shape)
            for x, start in list(zip(arrays, starts, strict=False))[len(inputs) :]
        ]


def emulate(name, cpu, folder, **options):
    model, feeds = build(name)
    module = lamina.import_model(model)
    stages = "lamina-simplify,lamina-layout,lamina-fuse,lamina-kernels,lamina-schedule"
    lamina.run_pipeline(module, stages, mcpu=cpu, **options)
    interpreter = Interpreter(RULES | {te.CallOp: Emulator(CpuTarget.named(cpu), folder)}, {})
    outputs = interpreter.block(main_function(module).body.block, list(feeds.values()))
    assert_close(outputs, lamina.interpret(module, feeds))
    return lamina.print_module(module)


@pytest.mark.parametrize(
    "name",
    sampled(
        [
            "dense",
            "strided conv",
            "large-tile Winograd",
            "pointwise into depthwise",
            "attention",
            "layer norm",
            "transpose",
            "concat",
            "gather",
        ],
        2,
    ),
)
def test_neon_agrees_with_the_interpreter(name, tmp_path):
    assert "aarch64" in emulate(name, "cortex-a72", tmp_path)


def test_bf16_dot_products_agree_with_the_interpreter(tmp_path):
    assert "nn.dot_pairs" in emulate("wide dense", "neoverse-n2", tmp_path, fast_math=True)


@pytest.mark.parametrize(
    ("cpu", "function"),
    sampled([("neoverse-n1", "sdot"), ("neoverse-n2", "usdot"), ("cortex-a72", "dot_pairs")], 3),
)
def test_integer_products_agree_with_the_interpreter(cpu, function, tmp_path):
    assert f"nn.{function} " in emulate("quantised dense", cpu, tmp_path)

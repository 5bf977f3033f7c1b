"""Prints a hash of the plan and of the kernels of each test model, for each kind of target.

A change that should leave generated code alone must leave this output alone:

    python test/support/kernel_hashes.py > before.txt
"""

import contextlib
import hashlib
import sys
import tempfile
from pathlib import Path

import control_models
import corner_cases
import generated_graphs
import numpy as np
import onnx
from lamina.tools import opt
from lamina.tools.demo import DEMOS
from onnx_graphs import OnnxGraph
from sample_models import perceptron
from training_models import conv_net

TARGETS = {
    "avx2": ("llvm", "-mcpu=haswell"),
    "avx512-bf16": ("llvm", "-mcpu=znver4", "-O3"),
    "neon-bf16": ("llvm", "-mtriple=aarch64-linux-gnu", "-mcpu=neoverse-v1", "-O3"),
    "cuda": ("cuda", "-fdefault_device=cuda", "-march=sm_80"),
    "rocm": ("hip", "-fdefault_device=rocm", "-march=gfx90a"),
    "hlsl": ("hlsl", "-fdefault_device=hlsl", "-march=cs_6_0"),
}


def integer_matmul():
    g = OnnxGraph()
    weights = np.arange(40 * 48).reshape(40, 48).astype(np.int8)
    return g.model(g.MatMulInteger(g.declare("x", np.uint8, [9, 40]), weights))


def models():
    """Each with its name and its flags."""
    yield "perceptron", perceptron(), ()
    yield "integer_matmul", integer_matmul(), ()
    yield "gradients", conv_net(regularised=False), ("-fautodiff",)
    yield from ((name, make(), ()) for name, make in DEMOS.items())
    yield from ((name, generated_graphs.build(name)[0], ()) for name in generated_graphs.GRAPHS)
    for cases in (control_models.CASES, corner_cases.CASES):
        yield from ((name, make()[0], ()) for name, make in cases.items())


def digest(flags, language, *target):
    found = hashlib.sha256()
    for source, *how in (["model.onnx", "-p", "lamina-plan"], ["plan.mlir", "-t", language]):
        output = Path("plan.mlir" if source == "model.onnx" else "code.txt")
        if opt.main([source, *how, *flags, *target, "-o", str(output)]):
            return "refused"
        found.update(output.read_text().replace(str(Path.cwd()), "").encode())
    return found.hexdigest()[:16]


def main(targets):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, model, flags in models():
            onnx.save(model, "model.onnx")
            for target in targets or TARGETS:
                print(name, target, digest(flags, *TARGETS[target]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

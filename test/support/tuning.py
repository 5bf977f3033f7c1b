"""Kernels to tune, and a stopwatch whose readings follow from the schedule alone."""

import json
from dataclasses import dataclass, field

import lamina
import numpy as np
from lamina.autotune.benchmark import KernelBenchmark
from lamina.autotune.machine import Machine
from lamina.autotune.workload import workloads_of
from lamina.dialects.settings import target_of
from lamina.lowering.cpu.search_space.space import CpuSearchSpace
from lamina.runtime.settings import RunSettings

PRODUCT = """
func.func @main(%x: tensor<{m}x{k}xf32>, %y: tensor<{k}x{n}xf32>) -> tensor<{m}x{n}xf32> {{
  %z = nn.matmul %x, %y : tensor<{m}x{n}xf32>
  func.return %z : tensor<{m}x{n}xf32>
}}
"""


def only_space(text, threads=0, **options):
    module = lamina.import_model(text)
    lamina.run_pipeline(module, "lamina-schedule", **options)
    settings = RunSettings(thread_num_per_node=threads)
    (workload,) = workloads_of(module, Machine(target_of(module), settings))
    return workload.space


def product_feeds(m, k, n):
    random = np.random.default_rng(0)
    return {"x": random.random((m, k), np.float32), "y": random.random((k, n), np.float32)}


def records_in(cache_dir):
    paths = sorted((cache_dir / "tuning").rglob("*.json"))
    return [json.loads(path.read_text()) for path in paths]


def kernel_texts(model):
    return [kernel.text for kernel in model._build.tuned().kernels.values()]


def any_change_wins(space, schedule, sizes):
    return 2.0 if schedule == space.default else 1.0


@dataclass
class Stopwatch:
    """Stands in for timing alone: candidates are still compiled, run and checked."""

    rule: object = any_change_wins
    """Gives the seconds of a schedule."""
    timed: list = field(default_factory=list)
    """The name of the kernel, and its symbolic dimensions, for each sample."""
    compiled: dict = field(default_factory=dict)
    """The schedule of each code."""

    def install(self, monkeypatch, *spaces):
        def seconds(benchmark, code):
            space = benchmark.workload.space
            self.timed.append((benchmark.workload.name, dict(benchmark.sizes)))
            return self.rule(space, self.compiled.get(code, space.start), benchmark.sizes)

        def noting(compile):
            def compile_and_note(space, schedule):
                self.compiled.setdefault(code := compile(space, schedule), schedule)
                return code

            return compile_and_note

        monkeypatch.setattr(KernelBenchmark, "seconds", seconds)
        for space in spaces or [CpuSearchSpace]:
            monkeypatch.setattr(space, "compile", noting(space.compile))
        return self

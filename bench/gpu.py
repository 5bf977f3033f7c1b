"""Times Lamina on an NVIDIA GPU beside a device copy, cuBLAS and eager PyTorch.

Inputs and outputs stay on the GPU. Each time is the host's, for one call and the wait for it.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import graphs
import lamina
import models
import numpy as np
from console import add_turns, names_parser, print_header, print_row
from engines import load_onnxruntime, median_seconds
from lamina.core.accuracy import relative_error
from lamina.core.targets.gpu import simulated_arch
from lamina.runtime.gpu.array import to_device
from lamina.runtime.gpu.device import first_devices

GEMM_SIDE = 4096
SMALL = (*graphs.FUSION, "gemm")
NETWORKS = ("bert-base", "resnet-50")
HEADER = ["Benchmark", "Lamina, ms", "Peer", "Peer, ms", "Speed vs peer", "Goal", "Error"]


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: Callable[[], object]
    peer: str
    theirs: Callable[[], object]
    goal: float
    """The least ratio of their time to ours."""
    error: float


def entry(source: Any, feeds: models.Feeds, level: str) -> tuple[Callable[[], Any], float, int]:
    """Lamina's call, its error against unoptimised ONNX Runtime, and the bytes it must move."""
    model = lamina.compile(source, device="cuda", config=lamina.JitConfig(level))
    on_gpu = {name: to_device(array) for name, array in feeds.items()}
    outputs = [np.asarray(array) for array in model.run(on_gpu)]
    stored = source.SerializeToString() if hasattr(source, "SerializeToString") else str(source)
    expected = load_onnxruntime(stored, 0, optimise=False)(feeds)
    moved = sum(array.nbytes for array in (*feeds.values(), *outputs))
    return lambda: model.run(on_gpu), max(map(relative_error, outputs, expected)), moved


def against_a_copy(name: str, source: Any, level: str) -> Comparison:
    """The copy reads and writes as many bytes as the graph's inputs and outputs have."""
    ours, error, moved = entry(source, graphs.feeds_of(source), level)
    (device,), size = first_devices(1), math.ceil(moved / 2)
    first, second = (to_device(np.zeros(size, np.uint8)) for _ in range(2))
    stream = device.new_stream(is_default=True)

    def copy() -> None:
        with device:
            stream.copy(second._address, first._address, size, device)
            stream.synchronize()

    return Comparison(name, ours, "a device copy", copy, 0.8, error)


def torch_call(function: Callable[..., object], level: str, **inputs: np.ndarray) -> Any:
    import torch

    # PyTorch gets tf32 exactly where Lamina does.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = level == "O3"
    tensors = {name: torch.from_numpy(array).cuda() for name, array in inputs.items()}

    @torch.inference_mode()
    def call() -> None:
        function(**tensors)
        torch.cuda.synchronize()

    return call


def against_cublas(level: str) -> Comparison:
    source = graphs.graph(dict.fromkeys("ab", (GEMM_SIDE, GEMM_SIDE)), "y = MatMul(a, b)")
    feeds = graphs.feeds_of(source)
    ours, error, _ = entry(source, feeds, level)
    return Comparison(
        "gemm", ours, "cuBLAS", torch_call(lambda a, b: a @ b, level, **feeds), 0.7, error
    )


def against_eager(name: str, level: str) -> Comparison:
    benchmark = models.MODELS[name]
    ours, error, _ = entry(models.export(name), benchmark.feeds(), level)
    theirs = torch_call(models.network_of(benchmark).cuda(), level, **benchmark.feeds())
    return Comparison(name, ours, "eager PyTorch", theirs, 2.0, error)


def comparisons(names: Sequence[str], level: str) -> Iterator[Comparison]:
    for name in names:
        if name in graphs.FUSION:
            yield against_a_copy(name, graphs.FUSION[name](), level)
        else:
            yield against_cublas(level) if name == "gemm" else against_eager(name, level)


def row(comparison: Comparison, rounds: int, seconds: float) -> list[str]:
    """The sides take turns, and the first round only warms them up."""
    calls = comparison.ours, comparison.theirs
    times = [[median_seconds(call, seconds) for call in calls] for _ in range(1 + rounds)][1:]
    ratio = median(theirs / ours for ours, theirs in times)
    ours, theirs = (f"{median(side) * 1e3:.4g}" for side in zip(*times, strict=True))
    verdict = f"{comparison.goal:.2f}, {'met' if ratio >= comparison.goal else 'missed'}"
    error = f"{comparison.error:.0e}"
    return [comparison.name, ours, comparison.peer, theirs, f"{ratio:.2f}", verdict, error]


def main(argv: Sequence[str] | None = None) -> int:
    parser = names_parser(__doc__, [*SMALL, *models.MODELS], [*SMALL, *NETWORKS])
    add_turns(parser, rounds=5, seconds=0.5)
    parser.add_argument("-O", dest="level", choices="0123", default="2", help="Lamina's level")
    arguments = parser.parse_args(argv)
    if simulated_arch() is not None:
        parser.error("the simulator cannot give a time: unset LAMINA_GPU_SIMULATOR")
    try:
        print(f"{first_devices(1)[0]}, O{arguments.level}\n")
    except lamina.DeviceError as error:
        print(error, file=sys.stderr)
        return 1
    print_header(HEADER)
    for comparison in comparisons(arguments.names, f"O{arguments.level}"):
        print_row(row(comparison, arguments.rounds, arguments.seconds))
    return 0


if __name__ == "__main__":
    sys.exit(main())

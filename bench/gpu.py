"""Times Lamina on an NVIDIA GPU beside a device copy and PyTorch, which calls cuBLAS and cuDNN.

Inputs and outputs stay on the GPU. Each time is the host's, for one call and the wait for it.
"""

from __future__ import annotations

import math
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

import graphs
import lamina
import models
import numpy as np
import onnx
from console import add_turns, names_parser, print_header, print_row
from engines import load_onnxruntime, median_seconds
from lamina.core.accuracy import relative_error
from lamina.core.targets.gpu import simulated_arch
from lamina.runtime.gpu.array import to_device
from lamina.runtime.gpu.device import Device, first_devices

HEADER = ["Benchmark", "Lamina, ms", "Peer", "Peer, ms", "Speed vs peer", "Goal", "Error"]


@dataclass(frozen=True)
class Comparison:
    ours: Callable[[], object]
    peer: str
    theirs: Callable[[], object]
    goal: float
    """The least ratio of their time to ours."""
    error: float


def entry(source: Any, feeds: models.Feeds, level: str) -> tuple[Callable[[], Any], list[Any]]:
    """Lamina's call, and its results."""
    model = lamina.compile(source, device="cuda", config=lamina.JitConfig(level))
    call = partial(model.run, {name: to_device(array) for name, array in feeds.items()})
    return call, [np.asarray(array) for array in call()]


def device_copy(moved: int) -> Callable[[], None]:
    """It reads half of so many bytes, and writes the other half."""
    noise = np.frombuffer(np.random.default_rng(0).bytes(size := math.ceil(moved / 2)), np.uint8)
    (device,), first, second = first_devices(1), to_device(noise), to_device(noise)
    stream = device.new_stream(is_default=True)

    def copy() -> None:
        with device:
            stream.copy(second._address, first._address, size, device)
            stream.synchronize()

    return copy


def against_a_copy(graph: Callable[[], onnx.ModelProto], level: str) -> Comparison:
    """The copy reads and writes as many bytes as the graph's inputs and outputs have."""
    feeds = graphs.feeds_of(source := graph())
    ours, outputs = entry(source, feeds, level)
    expected = load_onnxruntime(source.SerializeToString(), 0, optimise=False)(feeds)
    copy = device_copy(sum(array.nbytes for array in (*feeds.values(), *outputs)))
    return Comparison(ours, "a device copy", copy, 0.8, max(map(relative_error, outputs, expected)))


def against_torch(
    source: Any, feeds: models.Feeds, peer: str, function: Any, goal: float, level: str
) -> Comparison:
    import torch

    # PyTorch gets tf32 exactly where Lamina does.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = level == "O3"
    tensors = [torch.from_numpy(array).cuda() for array in feeds.values()]
    ours, (output, *_) = entry(source, feeds, level)

    @torch.inference_mode()
    def theirs() -> Any:
        result = function(*tensors)
        torch.cuda.synchronize()
        return result

    return Comparison(ours, peer, theirs, goal, relative_error(output, theirs().cpu().numpy()))


def operator(text: str, element: str, **inputs: Sequence[int | str]) -> onnx.ModelProto:
    """One operator of the inputs, whose result has as many axes as the first of them."""
    declared = ", ".join(f"{element}{shape} {name}" for name, shape in inputs.items())
    axes = ", ".join("?" * len(next(iter(inputs.values()))))
    graph = f"g ({declared}) => ({element}[{axes}] y) {{ y = {text}({', '.join(inputs)}) }}"
    header = '<ir_version: 10, opset_import: ["" : 23]>'
    return onnx.parser.parse_model(header + graph.replace("'", ""))


def matmul(element: str, rows: int | str, level: str) -> Comparison:
    source = operator("MatMul", element, a=[rows, 4096], b=[4096, 4096])
    feeds = graphs.feeds_of(source, open_extent=4096)
    return against_torch(source, feeds, "cuBLAS", lambda a, b: a @ b, 0.7, level)


def attention(width: int, length: int | str, level: str, *, causal: bool = False) -> Comparison:
    from torch.nn.functional import scaled_dot_product_attention

    shapes = {name: [4, 2048 // width, length, width] for name in "qkv"}
    source = operator(f"Attention <is_causal = {causal:d}> ", "float16", **shapes)
    fused, feeds = (
        partial(scaled_dot_product_attention, is_causal=causal),
        graphs.feeds_of(source, 4096),
    )
    return against_torch(source, feeds, "PyTorch's fused attention", fused, 0.7, level)


def norm(name: str, *weights: str) -> onnx.ModelProto:
    return operator(name, "float16", x=[16384, 4096], **{weight: [4096] for weight in weights})


def network(name: str, model_type: str, level: str) -> Comparison:
    """Its weights are random, which makes no difference to the time and needs no download."""
    benchmark = replace(models.MODELS[name], repository=model_type, pretrained=False)
    path = models.export_once(f"{name}-random", partial(models.write_onnx, benchmark))
    module, feeds = models.network_of(benchmark).cuda(), benchmark.feeds()

    def eager(*inputs: Any) -> Any:
        return module(**dict(zip(feeds, inputs, strict=True)))[0]

    return against_torch(path, feeds, "eager PyTorch", eager, 2.0, level)


STREAMS: dict[str, Callable[[], onnx.ModelProto]] = {
    **{name: graph for name, graph in graphs.FUSION.items() if name != "lstm"},
    "layer-norm-large": partial(graphs.residual_layer_norm, 65536, 768),
    "softmax-large": partial(graphs.masked_softmax, 384, 384),
    "gelu-large": partial(graphs.bias_gelu, 16384, 3072),
    "adam-large": partial(graphs.adam_update, 16_000_000),
    "layer-norm-f16": partial(norm, "LayerNormalization", "gain", "shift"),
    "rms-norm-f16": partial(norm, "RMSNormalization", "gain"),
}
"""Their cost is moving their data once. The first four fit in an H100's cache."""

BENCHMARKS: dict[str, Callable[[str], Comparison]] = {
    **{name: partial(against_a_copy, graph) for name, graph in STREAMS.items()},
    "gemm": partial(matmul, "float", 4096),
    "gemm-f16": partial(matmul, "float16", 4096),
    "gemm-f16-open": partial(matmul, "float16", "rows"),
    "attention-64": partial(attention, 64, 4096),
    "attention-128": partial(attention, 128, 4096),
    "attention-128-open": partial(attention, 128, "length"),
    "attention-64-causal": partial(attention, 64, 4096, causal=True),
    "attention-128-causal": partial(attention, 128, 4096, causal=True),
    "bert-base": partial(network, "bert-base", "bert"),
    "resnet-50": partial(network, "resnet-50", "resnet"),
    "mobilenet-v2": partial(network, "mobilenet-v2", "mobilenet_v2"),
    "vit-base": partial(network, "vit-base", "vit"),
}


def row(comparison: Comparison, rounds: int, seconds: float) -> list[str]:
    """The sides take turns, and the first round only warms them up."""
    calls = comparison.ours, comparison.theirs
    times = [[median_seconds(call, seconds) for call in calls] for _ in range(1 + rounds)][1:]
    ratio = median(theirs / ours for ours, theirs in times)
    ours, theirs = (f"{median(side) * 1e3:.4g}" for side in zip(*times, strict=True))
    verdict = f"{comparison.goal:.2f}, {'met' if ratio >= comparison.goal else 'missed'}"
    return [ours, comparison.peer, theirs, f"{ratio:.2f}", verdict, f"{comparison.error:.0e}"]


def real_gpu(parser: ArgumentParser) -> Device:
    """Ends the script if there is none."""
    if simulated_arch() is not None:
        parser.error("the simulator cannot give a time: unset LAMINA_GPU_SIMULATOR")
    try:
        return first_devices(1)[0]
    except lamina.DeviceError as error:
        sys.exit(str(error))


def main(argv: Sequence[str] | None = None) -> int:
    parser = names_parser(__doc__, BENCHMARKS, BENCHMARKS)
    add_turns(parser, rounds=5, seconds=0.5)
    parser.add_argument("-O", dest="level", choices="0123", default="2", help="Lamina's level")
    arguments = parser.parse_args(argv)
    print(f"{real_gpu(parser)}, O{arguments.level}\n")
    print_header(HEADER)
    for name in arguments.names:
        comparison = BENCHMARKS[name](f"O{arguments.level}")
        print_row([name, *row(comparison, arguments.rounds, arguments.seconds)])
    return 0


if __name__ == "__main__":
    sys.exit(main())

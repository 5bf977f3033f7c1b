"""One engine running one model, in a process of its own because thread pools spin.

The process answers once it has a first result. Then, for each number of seconds that it reads, it
runs the model for that long and answers with the median time. For the name of a file of other
inputs, it runs the model once on those.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from models import Feeds
from torch_passes import torch_pass
from training_steps import lamina_step, pytorch_step

Runner = Callable[[Feeds], Sequence[np.ndarray]]

MIN_RUNS = 3


def load_lamina(path: str, threads: int, level: str = "O2", **options: Any) -> Runner:
    import lamina

    config = lamina.JitConfig(level)
    return lamina.compile(path, config=config, thread_num_per_node=threads, **options).run


def load_onnxruntime(path: str | bytes, threads: int, *, optimise: bool = True) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return partial(onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run, None)


def load_openvino(path: str, threads: int, *, exact: bool = True) -> Runner:
    """Unless it must be ``exact``, it picks bfloat16 where it can."""
    import openvino

    hints = {"PERFORMANCE_HINT": "LATENCY"} | ({"INFERENCE_PRECISION_HINT": "f32"} if exact else {})
    hints |= {"INFERENCE_NUM_THREADS": str(threads)} if threads else {}
    request = openvino.Core().compile_model(path, "CPU", hints).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()


ENGINES: dict[str, Callable[..., Runner]] = {
    "lamina": load_lamina,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "reference": partial(load_onnxruntime, optimise=False),
    "lamina-training": lamina_step,
    "pytorch-training": pytorch_step,
    **{f"torch-{x}": partial(torch_pass, backend=x) for x in ("lamina", "inductor", "eager")},
}


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    deadline = perf_counter() + seconds
    while (start := perf_counter()) < deadline or len(times) < MIN_RUNS:
        call()
        times.append(perf_counter() - start)
    return median(times)


def serve(engine: str, model: str, folder: str, settings: str) -> None:
    feeds = dict(np.load(Path(folder) / "inputs.npz"))
    keywords = json.loads(settings)
    new_tokens = keywords.pop("new_tokens", 0)
    run = ENGINES[engine](model, **keywords)
    if new_tokens:
        from generation import generating

        run = generating(run, new_tokens)
    start, outputs = perf_counter(), run(feeds)
    print(perf_counter() - start, flush=True)
    np.savez(Path(folder) / f"{engine}.npz", *outputs)
    del outputs
    for line in sys.stdin:
        if line.strip().endswith(".npz"):
            others, start = dict(np.load(Path(folder) / line.strip())), perf_counter()
            run(others)
            print(perf_counter() - start, flush=True)
        else:
            print(median_seconds(partial(run, feeds), float(line)), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])

"""Tunes each model, and times it against itself untuned. Prints the ratios as Markdown."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import lamina
import numpy as np
from catalogue import NAMES, members, prepare
from console import add_turns, names_parser, print_header, print_row
from engines import median_seconds
from lamina.core.accuracy import relative_error
from lamina.dialects import te
from lamina.dialects.settings import cpu_target_of
from lamina.dialects.te.stage_graph import read_kernel
from lamina.lowering.cpu.heuristics import default_schedule
from models import Feeds
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

HEADER = [
    "Benchmark",
    "Heuristics, ms",
    "Speed at the start",
    "Speed when tuned",
    "Compile and tune, s",
    "Error",
]
STEPS = 1000
"""More than there is time for."""

SPOILED_ROUNDS = 3
"""Enough to tell that a model is ten times as slow."""


@dataclass(frozen=True)
class SpoilPass(ModulePass):
    """Gives every kernel one thread, one vector to a tile, and no unrolling or prefetching."""

    name = "spoil"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in (x for x in op.ops if isinstance(x, te.KernelOp)):
            nests = default_schedule(read_kernel(kernel), cpu_target_of(op), plain=True)
            for stage, nest in zip(kernel.stages, nests, strict=True):
                stage.nest = te.NestAttr(replace(nest, parallel=0, prefetch=0))


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = names_parser(__doc__, NAMES, ["models"])
    add_turns(parser, rounds=15, seconds=0.2)
    parser.add_argument("--budget", type=int, default=120, help="seconds of trials for a model")
    parser.add_argument("--bad", action="store_true", help="starts from bad schedules")
    parser.add_argument("--keep", type=Path, help="keeps the cache, with the records, here")
    return parser.parse_args(argv)


def in_turns(
    peer: lamina.Model, model: lamina.Model, feeds: Feeds, rounds: int, seconds: float
) -> tuple[float, str]:
    """The peer's time, and the model's speed against it: the median, and the quartiles."""
    calls = [partial(x.run, feeds) for x in (peer, model)]
    times = [[median_seconds(call, seconds) for call in calls] for _ in range(rounds)]
    low, middle, high = quantiles(theirs / ours for theirs, ours in times)
    return median(theirs for theirs, _ in times), f"{middle:.3f} ({low:.2f} to {high:.2f})"


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> list[str]:
    path = prepare(name, folder)
    feeds = dict(np.load(folder / "inputs.npz"))
    os.environ["LAMINA_CACHE_DIR"] = str(folder / "untuned")
    spoiled: dict[str, Any] = (
        {"passes": {"before:schedule": [SpoilPass()]}} if arguments.bad else {}
    )
    # The second is the start. Unless that is spoiled, it shows the noise between equal models.
    untuned, start = lamina.compile(path), lamina.compile(path, **spoiled)
    os.environ["LAMINA_CACHE_DIR"] = str(arguments.keep or folder / "tuned")
    budget = {"kernel_tuning_steps": STEPS, "kernel_tuning_seconds": arguments.budget}
    began = perf_counter()
    tuned = lamina.compile(path, kernel_tuning=True, **budget, **spoiled)
    seconds = perf_counter() - began
    error = max(map(relative_error, tuned.run(feeds), untuned.run(feeds)))
    # In pairs, or the machine would drift during the long turns of a spoiled model.
    rounds = SPOILED_ROUNDS if arguments.bad else arguments.rounds
    _, before = in_turns(untuned, start, feeds, rounds, arguments.seconds)
    time, after = in_turns(untuned, tuned, feeds, arguments.rounds, arguments.seconds)
    return [name, f"{time * 1e3:.4g}", before, after, f"{seconds:.0f}", f"{error:.0e}"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    print_header(HEADER)
    for name in members(arguments.names):
        with TemporaryDirectory(prefix="lamina-bench-") as folder:
            print_row(measure(name, Path(folder), arguments))
    return 0


if __name__ == "__main__":
    sys.exit(main())

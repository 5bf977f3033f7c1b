"""Times a training step beside eager PyTorch's, and prints the ratios as Markdown."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from console import add_turns, names_parser, print_header, print_row
from measure import Engine
from training_steps import TASKS, export

IMPORTS = {
    "lamina-training": "from lamina import Trainer",
    "pytorch-training": "from transformers import BertModel, ResNetModel",
}
HEADER = [
    "Step",
    "lamina, ms",
    "pytorch, ms",
    "Speed vs pytorch",
    "First loss: lamina / pytorch",
    "First step, s: cold / warm / pytorch",
    "Peak MB: cold / warm / pytorch",
    "Peak MB without imports: warm / pytorch",
]


def imported_bytes(statement: str) -> int:
    """The size of a process that has done nothing else."""
    report = "print(open('/proc/self/status').read().split('VmRSS:')[1].split()[0])"
    return 1024 * int(subprocess.check_output([sys.executable, "-c", f"{statement}; {report}"]))


def row(name: str, folder: Path, arguments: argparse.Namespace, imports: list[int]) -> list[str]:
    path, settings = export(name), {"threads": arguments.threads, "task": name}
    np.savez(folder / "inputs.npz", **TASKS[name].feeds())
    with Engine("lamina-training", path, folder, settings) as cold:
        cold.time(0)
    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(x, path, folder, settings)) for x in IMPORTS]
        rounds = [[x.time(arguments.seconds) for x in engines] for _ in range(arguments.rounds)]
    losses = [np.load(folder / f"{engine.name}.npz")["arr_0"] for engine in engines]
    own = [engine.peak_bytes - size for engine, size in zip(engines, imports, strict=True)]
    return [
        name,
        *(f"{median(times) * 1e3:.4g}" for times in zip(*rounds, strict=True)),
        f"{median(theirs / ours for ours, theirs in rounds):.2f}",
        " / ".join(f"{loss:.4f}" for loss in losses),
        " / ".join(f"{engine.first_result_seconds:.1f}" for engine in (cold, *engines)),
        " / ".join(f"{engine.peak_bytes / 1e6:.0f}" for engine in (cold, *engines)),
        " / ".join(f"{size / 1e6:.0f}" for size in own),
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = names_parser(__doc__, TASKS, TASKS)
    add_turns(parser, rounds=5, seconds=1.0)
    parser.add_argument("--threads", type=int, default=0, help="for both engines; 0 is all cores")
    arguments = parser.parse_args(argv)
    imports = list(map(imported_bytes, IMPORTS.values()))
    print_header(HEADER)
    for name in arguments.names:
        with TemporaryDirectory(prefix="lamina-bench-") as folder:
            print_row(row(name, Path(folder), arguments, imports))


if __name__ == "__main__":
    main()

"""Times ``torch.compile`` with Lamina beside Inductor and eager PyTorch, and prints Markdown."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np
from console import add_turns, names_parser, print_header, print_row
from measure import Engine
from torch_passes import NETWORKS, OTHERS, reshaped

BACKENDS = ("lamina", "inductor", "eager")
MODES = ("inference", "training")
HEADER = [
    *(f"{backend}, ms" for backend in BACKENDS),
    "Speed vs inductor",
    "Speed vs eager",
    "First result, s: lamina / inductor",
    "At a new shape, s: lamina / inductor",
]


def compare(name: str, mode: str, folder: Path, arguments: argparse.Namespace) -> list[float]:
    """Prints a row, and gives its speeds. Each compiler starts with an empty cache."""
    np.savez(folder / "inputs.npz", **(feeds := (NETWORKS | OTHERS)[name].feeds()))
    np.savez(folder / "reshaped.npz", **reshaped(feeds))
    settings = {"threads": arguments.threads, "trains": mode == "training"}
    with ExitStack() as stack:
        engines = [
            stack.enter_context(Engine(f"torch-{x}", Path(name), folder, settings))
            for x in BACKENDS
        ]
        rounds = [[x.time(arguments.seconds) for x in engines] for _ in range(arguments.rounds)]
        again = [] if arguments.one_shape else [x.time_once("reshaped.npz") for x in engines[:2]]
    speeds = [median(times[peer] / times[0] for times in rounds) for peer in (1, 2)]
    print_row(
        [
            name,
            *(f"{median(times) * 1e3:.0f}" for times in zip(*rounds, strict=True)),
            *(f"{speed:.2f}" for speed in speeds),
            " / ".join(f"{x.first_call_seconds:.1f}" for x in engines[:2]),
            " / ".join(f"{seconds:.1f}" for seconds in again),
        ]
    )
    return speeds


def main(argv: Sequence[str] | None = None) -> None:
    parser = names_parser(__doc__, NETWORKS | OTHERS, NETWORKS)
    add_turns(parser, rounds=5, seconds=0.5)
    parser.add_argument("--threads", type=int, default=0, help="for all three; 0 is all cores")
    parser.add_argument("--only", choices=MODES, help="by default, both")
    parser.add_argument("--one-shape", action="store_true", help="in about half the time")
    arguments = parser.parse_args(argv)
    for mode in [arguments.only] if arguments.only else MODES:
        print_header([mode.capitalize(), *HEADER])
        speeds = []
        for name in arguments.names:
            with TemporaryDirectory(prefix="lamina-bench-") as folder:
                speeds.append(compare(name, mode, Path(folder), arguments))
        means = [f"{geometric_mean(column):.2f}" for column in zip(*speeds, strict=True)]
        print_row(["Geometric mean", *[""] * len(BACKENDS), *means, "", ""])
        print()


if __name__ == "__main__":
    main()

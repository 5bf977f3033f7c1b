"""Times models that are written in JAX, and their gradients, beside ``jax.jit``."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from statistics import geometric_mean, median

import jax
import lamina
from console import add_turns, names_parser, print_header, print_row
from engines import median_seconds
from jax_programs import MODELS, with_gradient
from lamina.core.accuracy import relative_error
from measure import SETTLE_SECONDS

NAMES = [name + suffix for name in MODELS for suffix in ("", "-gradient")]


def measure(name: str, rounds: int, seconds: float) -> tuple[float, list[str]]:
    """The weights are arguments for both, and lie where each engine wants them."""
    program = MODELS[name.removesuffix("-gradient")]()
    function, *arguments = program if name in MODELS else with_gradient(program)
    jitted, leaves, placed = (
        jax.jit(function),
        jax.tree.leaves(arguments),
        jax.device_put(arguments),
    )
    model = lamina.compile(jax.export.export(jitted)(*arguments))
    feeds = {f"arg{number}": leaf for number, leaf in enumerate(leaves)}
    calls = (lambda: model.run(feeds), lambda: jax.block_until_ready(jitted(*placed)))
    error = max(map(relative_error, calls[0](), jax.device_get(jax.tree.leaves(calls[1]()))))
    times = [
        [time.sleep(SETTLE_SECONDS) or median_seconds(call, seconds) for call in calls]
        for _ in range(rounds)
    ]
    speed = median(theirs / ours for ours, theirs in times)
    cells = [f"{median(column) * 1e3:.4g}" for column in zip(*times, strict=True)]
    return speed, [name, *cells, f"{speed:.2f}", f"{error:.0e}"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = names_parser(__doc__, NAMES, NAMES)
    add_turns(parser, rounds=5, seconds=0.3)
    options, speeds = parser.parse_args(argv), []
    print_header(["Program", "Lamina, ms", "jax.jit, ms", "Speed vs jax.jit", "Error"])
    for name in options.names:
        speed, cells = measure(name, options.rounds, options.seconds)
        speeds.append(speed)
        print_row(cells)
    print(f"\nGeometric mean {geometric_mean(speeds):.2f}, worst {min(speeds):.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

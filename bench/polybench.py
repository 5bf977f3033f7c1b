"""Times PolyBench's kernels and other loop nests beside gcc, clang and Polly, on the same loops."""

from __future__ import annotations

import math
import os
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import nest_in_c
import numpy as np
from console import add_turns, names_parser, print_header, print_row
from nests import NESTS, OTHERS, POLYBENCH

_NATIVE = ["-O3", "-march=native"]
_POLLY = [*_NATIVE, "-mllvm", "-polly", "-mllvm", "-polly-vectorizer=stripmine"]
PEERS = {
    "gcc": ["gcc", *_NATIVE],
    "clang": ["clang", *_NATIVE],
    "polly": ["clang", *_POLLY],
    "polly-parallel": ["clang", *_POLLY, "-mllvm", "-polly-parallel", "-lgomp"],
}
_UNFUSED = [*PEERS["gcc"], "-ffp-contract=off"]
_SETTLE_SECONDS = 0.05
"""Long enough for the previous engine's threads to stop spinning."""
_HOPELESS = 1.5
"""A peer is stopped once it has taken so many times as long as gcc. Its time is then infinite."""
_TOLERANCES = {4: 1e-4, 8: 1e-9}
_SMALLEST_NEST = """func.func @main(%a: memref<64x64xf32>) {
  affine.for %i = 0 to 64 { affine.for %j = 0 to 64 {
    %x = affine.load %a[%i, %i] : memref<64x64xf32>
    affine.store %x, %a[%i, %j] : memref<64x64xf32> } }
  return }"""


@dataclass
class _Engine:
    """What a worker process holds."""

    call: Callable[..., object]
    inputs: list[Any]
    arguments: list[Any]


_engine: _Engine


def _hold(call: Callable[..., object], inputs: list[Any]) -> None:
    global _engine
    _engine = _Engine(call, inputs, [x.copy() for x in inputs])


def _load_library(library: Path, inputs: list[Any]) -> None:
    _hold(nest_in_c.load(library), inputs)


def _load_lamina(text: str, cache: Path, inputs: list[Any]) -> tuple[float, float]:
    """The seconds to import the compiler, which a trivial nest makes it do, and to compile."""
    os.environ["LAMINA_CACHE_DIR"] = str(cache)
    start = time.perf_counter()
    import lamina

    lamina.compile(_SMALLEST_NEST)
    imported = time.perf_counter()
    model = lamina.compile(text)
    compiled = time.perf_counter()
    _hold(model, inputs)
    return imported - start, compiled - imported


def _turn(seconds: float, limit: float) -> float:
    """The median of one call or more, each on fresh inputs. Any ``limit`` ends the process."""
    signal.setitimer(signal.ITIMER_REAL, limit)
    times, deadline = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        for argument, first in zip(_engine.arguments, _engine.inputs, strict=True):
            if isinstance(argument, np.ndarray):
                np.copyto(argument, first)
        start = time.perf_counter()
        _engine.call(*_engine.arguments)
        times.append(time.perf_counter() - start)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return median(times)


def _arguments() -> list[Any]:
    return _engine.arguments


@dataclass
class Result:
    rounds: dict[str, list[float]] = field(default_factory=dict)
    import_seconds: float = 0
    compile_seconds: float = 0
    error: float | None = None
    is_right: bool = True

    def speed_up(self, *peers: str) -> float:
        """Of Lamina, over the fastest of ``peers``."""
        return min(median(self.rounds[x]) for x in peers) / median(self.rounds["lamina"])

    def compare(self, actual: Sequence[Any], expected: Sequence[Any]) -> None:
        from lamina.core.accuracy import relative_error

        errors = list(map(relative_error, map(np.asarray, actual), map(np.asarray, expected)))
        limits = (_TOLERANCES.get(x.itemsize, 0) for x in expected)
        self.error = max(errors)
        self.is_right = all(error <= limit for error, limit in zip(errors, limits, strict=True))


def available_peers(names: Sequence[str]) -> dict[str, list[str]]:
    """The commands of those that can build a library here. The others are named."""
    found = {}
    for name in names:
        program, *flags = PEERS[name]
        versions = (program, *(f"{program}-{version}" for version in range(30, 13, -1)))
        command = [next(filter(shutil.which, versions), program), *flags]
        try:
            with TemporaryDirectory() as folder:
                nest_in_c.build("void kernel(void) {}", command, Path(folder) / "empty.so")
            found[name] = command
        except (OSError, subprocess.CalledProcessError):
            print(f"{name} is left out: `{' '.join(command)}` does not work", file=sys.stderr)
    return found


def measure(
    text: str, inputs: list[Any], peers: Mapping[str, Sequence[str]], options: Namespace
) -> Result:
    result, source = Result(), nest_in_c.c_source(text)
    with ExitStack() as stack:
        folder, workers = Path(stack.enter_context(TemporaryDirectory())), {}
        for name in ["lamina"] * ("lamina" in options.engines) + [*peers]:
            worker = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            if name == "lamina":
                seconds = worker.submit(_load_lamina, text, folder / "cache", inputs).result()
                result.import_seconds, result.compile_seconds = seconds
            else:
                try:
                    library = nest_in_c.build(source, peers[name], folder / f"{name}.so")
                except subprocess.CalledProcessError:
                    result.rounds[name] = [math.inf]
                    continue
                worker.submit(_load_library, library, inputs).result()
            workers[name], result.rounds[name] = worker, []
        for _ in range(options.rounds):
            for name, times in result.rounds.items():
                if sum(times) < options.enough:
                    time.sleep(_SETTLE_SECONDS)
                    gcc = result.rounds.get("gcc") if name not in ("lamina", "gcc") else None
                    limit = max(_HOPELESS * gcc[0], options.enough) if gcc else 0
                    try:
                        times.append(workers[name].submit(_turn, options.seconds, limit).result())
                    except BrokenProcessPool:
                        if not limit:
                            raise
                        times.append(math.inf)
        if {"lamina", "gcc"} <= workers.keys():
            ours, theirs = (workers[x].submit(_arguments).result() for x in ("lamina", "gcc"))
            result.compare(ours, theirs)
            if not result.is_right:
                # A kernel may amplify what gcc's fused multiply-adds change. Gram-Schmidt does,
                # since PolyBench gives it more columns than rows.
                nest_in_c.load(nest_in_c.build(source, _UNFUSED, folder / "unfused.so"))(*inputs)
                result.compare(ours, inputs)
    return result


def _cells(result: Result, rivals: Mapping[str, Sequence[str]]) -> list[str]:
    cells = [f"{median(times) * 1e3:.5g}" for times in result.rounds.values()]
    cells += [f"{result.speed_up(*peers):.2f}" for peers in rivals.values()]
    if "lamina" in result.rounds:
        error = "unchecked" if result.error is None else f"{result.error:.0e}"
        cells += [f"{result.compile_seconds:.2f}", error + ("" if result.is_right else " WRONG")]
    return cells


def _summary(results: Mapping[str, Result], rivals: Mapping[str, Sequence[str]]) -> list[str]:
    lines = []
    for rival, peers in rivals.items():
        ratios = {name: result.speed_up(*peers) for name, result in results.items()}
        worst = min(ratios, key=ratios.__getitem__)
        lines.append(
            f"{geometric_mean(ratios.values()):.2f} times the speed of {rival} in the geometric "
            f"mean; the worst is {worst}, at {ratios[worst]:.2f}"
        )
    slowest = max(results, key=lambda name: results[name].compile_seconds)
    imports = median(result.import_seconds for result in results.values())
    return [
        *lines,
        f"{slowest} takes longest to compile, {results[slowest].compile_seconds:.2f} s, "
        f"after {imports:.2f} s of imports and start-up",
    ]


def main(argv: Sequence[str] | None = None) -> int:
    parser = names_parser(__doc__, NESTS, NESTS)
    add_turns(parser, rounds=5, seconds=0.1)
    parser.add_argument(
        "--enough", type=float, default=2, help="the seconds after which an engine skips its turns"
    )
    engines = ["lamina", *PEERS]
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    options = parser.parse_args(argv)
    peers = available_peers([name for name in PEERS if name in options.engines])
    ours = ["lamina"] * ("lamina" in options.engines)
    rivals = {"gcc": ["gcc"]} if ours and "gcc" in peers else {}
    rivals |= {"the best peer": [*peers]} if ours and peers.keys() - {"gcc"} else {}
    header = [*(f"{name}, ms" for name in (*ours, *peers)), *(f"Speed vs {x}" for x in rivals)]
    print_header(["Kernel", *header, *(["Compile, s", "Error"] if ours else [])])
    results = {}
    for name in options.names:
        nest = NESTS[name]
        results[name] = measure(nest.text(), [*nest.arguments().values()], peers, options)
        print_row([name, *_cells(results[name], rivals)])
    for title, group in (("PolyBench", POLYBENCH), ("Other nests", OTHERS)):
        if ours and (members := {name: results[name] for name in results if name in group}):
            print(f"\n{title} ({len(members)}):", *_summary(members, rivals), sep="\n- ")
    return int(not all(result.is_right for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())

"""Times ``lamina.kernel`` beside Numba on the same source, SciPy, PyTorch and a graph."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from console import add_turns, names_parser, print_header, print_row
from lamina.core.accuracy import relative_error

_WORKER = Path(__file__).with_name("kernel_worker.py")
_SETTLE_SECONDS = 0.05
"""Long enough for the previous engine's threads to stop spinning."""
_TOLERANCE = 1e-4
_RNG = np.random.default_rng(0)


class Case(NamedTuple):
    module: str
    function: str
    arguments: Callable[[], list[Any]]
    written: int = -1
    peers: tuple[str, ...] = ("numba",)


def _reals(*shape: int) -> np.ndarray:
    return _RNG.standard_normal(shape, np.float32)


def _integers(end: int, *shape: int, dtype: type = np.int32) -> np.ndarray:
    return _RNG.integers(0, end, shape, dtype)


def _sparse(rows: int, *width: int) -> list[Any]:
    """Rows of 0 to 64 entries."""
    starts = np.r_[0, np.cumsum(_integers(65, rows))].astype(np.int32)
    entries = _integers(rows, starts[-1]), _reals(starts[-1])
    return [starts, *entries, _reals(rows, *width), np.zeros((rows, *width), np.float32)]


def _scan() -> list[Any]:
    x, delta, a = _reals(512, 512), abs(_reals(512, 512)), -abs(_reals(512, 16))
    return [x, delta / 10, a, _reals(512, 16), _reals(512, 16), np.zeros_like(x)]


def _positive_definite(n: int) -> list[Any]:
    root = _RNG.standard_normal((n, n))
    return [root @ root.T + n * np.eye(n)]


def _square(n: int) -> Callable[[], list[Any]]:
    return lambda: [_reals(n, n), _reals(n, n), np.zeros((n, n), np.float32)]


def _attention(*, causal: bool) -> Case:
    def arguments() -> list[Any]:
        return [*(_reals(4096, 64) for _ in range(4)), causal]

    return Case("flash_attention", "attention", arguments, 3, ("torch",))


def _other(function: str, arguments: Callable[[], list[Any]], *rest: Any) -> dict[str, Case]:
    return {function.replace("_", "-"): Case("kernel_sources", function, arguments, *rest)}


EXAMPLES = {
    "csr": Case("sparse_matvec", "sparse_matvec", lambda: _sparse(50_000), -1, ("numba", "scipy")),
    "int4": Case(
        "int4_matvec",
        "int4_matvec",
        lambda: [
            _integers(256, 4096, 128, 16, dtype=np.uint8),
            _reals(4096, 128),
            *_reals(2, 4096),
        ],
    ),
    "scan": Case("selective_scan", "selective_scan", _scan),
    "jacobi-2d": Case("jacobi", "jacobi_2d", lambda: [*_reals(2, 1500, 1500).astype(float), 20], 0),
    "cholesky": Case("cholesky", "cholesky", lambda: _positive_definite(800)),
}
OTHERS = {
    **_other("scalar_matmul", _square(512)),
    **_other("convolve", lambda: [_reals(1028, 1028), _reals(5, 5), _reals(1024, 1024)]),
    **_other("softmax", lambda: [*_reals(2, 1024, 1024)]),
    **_other("gravity", lambda: [*_reals(2, 2000, 2).astype(float)]),
    **_other("mandelbrot", lambda: [_integers(1, 400, 600), 100], 0),
    **_other("nearest_centres", lambda: [_reals(20_000, 16), _reals(32, 16), _integers(1, 20_000)]),
    **_other("histogram", lambda: [_integers(1000, 4_000_000), _integers(1, 1000)]),
    **_other(
        "binary_search", lambda: [np.sort(_reals(100_000)), _reals(100_000), _integers(1, 100_000)]
    ),
    **_other("edit_distance", lambda: [*_integers(4, 2, 1500), _integers(9, 1501, 1501)]),
    **_other("sparse_matmul", lambda: _sparse(10_000, 64)),
}
TILED = {
    **_other("tiled_matmul", _square(1024), -1, ("graph",)),
    **_other("blocked_matmul", _square(1024), -1, ("graph",)),
    "attention": _attention(causal=False),
    "causal-attention": _attention(causal=True),
}
CASES = EXAMPLES | OTHERS | TILED


class Result(NamedTuple):
    seconds: dict[str, float]
    first_call: float
    """Lamina's, with an empty cache."""
    errors: dict[str, float]


def _ask(worker: subprocess.Popen[bytes], request: object) -> Any:
    assert worker.stdin and worker.stdout
    pickle.dump(request, worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout) if request else None


def measure(case: Case, options: Namespace) -> Result:
    arguments, workers, firsts, outputs = case.arguments(), {}, {}, {}
    engines = ["lamina", *(x for x in case.peers if x != "numba" or options.numba_python)]
    with ExitStack() as stack:
        environment = os.environ | {"LAMINA_CACHE_DIR": stack.enter_context(TemporaryDirectory())}
        for engine in engines:
            command = [
                options.numba_python if engine == "numba" else sys.executable,
                "-W",
                "ignore",
            ]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            worker = subprocess.Popen([*command, _WORKER], env=environment, **pipes)
            workers[engine] = stack.enter_context(worker)
            request = engine, case.module, case.function, arguments, case.written
            firsts[engine], outputs[engine] = _ask(worker, request)
        rounds = {engine: list[float]() for engine in engines}
        for _ in range(options.rounds):
            for engine, worker in workers.items():
                time.sleep(_SETTLE_SECONDS)
                rounds[engine].append(_ask(worker, options.seconds))
        for worker in workers.values():
            _ask(worker, 0)
    errors = {peer: relative_error(outputs["lamina"], outputs[peer]) for peer in engines[1:]}
    return Result({x: median(times) for x, times in rounds.items()}, firsts["lamina"], errors)


def main(argv: Sequence[str] | None = None) -> int:
    parser = names_parser(__doc__, CASES, CASES)
    add_turns(parser, rounds=5, seconds=0.1)
    parser.add_argument("--numba-python", help="an interpreter with Numba, which pins its llvmlite")
    options, ratios, is_right = parser.parse_args(argv), dict[str, float](), True
    print_header(["Kernel", "Lamina, ms", "Peer", "Peer, ms", "Speed", "First call, s", "Error"])
    for name in options.names:
        seconds, first_call, errors = measure(CASES[name], options)
        ours, first = f"{seconds['lamina'] * 1e3:.3g}", f"{first_call:.2f}"
        for peer, error in errors.items():
            ratio, is_right = seconds[peer] / seconds["lamina"], is_right and error <= _TOLERANCE
            ratios |= {name: ratio} if peer == "numba" else {}
            verdict = f"{error:.0e}{' WRONG' * (not error <= _TOLERANCE)}"
            print_row(
                [name, ours, peer, f"{seconds[peer] * 1e3:.3g}", f"{ratio:.2f}", first, verdict]
            )
        if not errors:
            print_row([name, ours, "", "", "", first, ""])
    for title, group in (("The examples", EXAMPLES), ("The other scalar kernels", OTHERS)):
        if own := {name: ratio for name, ratio in ratios.items() if name in group}:
            worst = min(own, key=own.__getitem__)
            print(
                f"\n{title} ({len(own)}): {geometric_mean(own.values()):.2f} times the speed of "
                f"Numba in the geometric mean; the worst is {worst}, at {own[worst]:.2f}"
            )
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())

"""The loop nests of ``polybench/``: their sizes, and inputs that keep them well conditioned.

``python bench/nests.py gemm`` prints one with its sizes filled in.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Maker = Callable[[np.random.Generator, Shape], Any]

_DTYPES = {"f32": np.float32, "f64": np.float64, "i8": np.int8, "i32": np.int32}
_SIZE = re.compile(r"\$\{(\w+)(?: ([+-]) (\d+))?\}")
_ARGUMENT = re.compile(r"%(\w+): (?:memref<((?:[\d?]+x)*))?(\w+)")


def _uniform(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.uniform(0.1, 1, shape)


def _dominant(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """Symmetric with a dominant diagonal, and so positive definite."""
    half = random.random(shape) / 2
    return half + half.T + shape[0] * np.eye(shape[0])


def _autocorrelation(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """Its Toeplitz matrix has a dominant diagonal."""
    return _uniform(random, shape) / (2 * np.arange(1, shape[0] + 1)) ** 2


def _integers(low: int, high: int) -> Maker:
    return lambda random, shape: random.integers(low, high, shape)


@dataclass(frozen=True)
class Nest:
    name: str
    sizes: Mapping[str, int]
    """They replace ``${N}`` and ``${N - 1}`` in the text."""
    makers: Mapping[str, Maker] | None = None
    """For the arguments that cannot be any positive numbers."""
    shapes: Mapping[str, tuple[str, ...]] | None = None
    """For the arguments whose types leave them open."""

    def resized(self, *sizes: int) -> Nest:
        return replace(self, sizes=dict(zip(self.sizes, sizes, strict=False)))

    def text(self) -> str:
        def size(match: re.Match[str]) -> str:
            return str(self.sizes[match[1]] + (int(match[2] + match[3]) if match[2] else 0))

        return _SIZE.sub(size, (Path(__file__).parent / f"polybench/{self.name}.mlir").read_text())

    def arguments(self) -> dict[str, Any]:
        random, made = np.random.default_rng(0), {}
        for name, extents, element in _ARGUMENT.findall(self.text()):
            if self.shapes:
                shape = tuple(self.sizes[size] for size in self.shapes[name])
            else:
                shape = tuple(map(int, extents.split("x")[:-1]))
            make = (self.makers or {}).get(name, _uniform)
            made[name] = np.asarray(make(random, shape), _DTYPES[element])[()]
        return made


def _by_name(*nests: Nest) -> dict[str, Nest]:
    return {nest.name: nest for nest in nests}


POLYBENCH = _by_name(
    Nest("correlation", {"N": 1400, "M": 1200}),
    Nest("covariance", {"N": 1400, "M": 1200}),
    Nest("gemm", {"NI": 1000, "NJ": 1100, "NK": 1200}),
    Nest("gemver", {"N": 2000}),
    Nest("gesummv", {"N": 1300}),
    Nest("symm", {"M": 1000, "N": 1200}),
    Nest("syr2k", {"M": 1000, "N": 1200}),
    Nest("syrk", {"M": 1000, "N": 1200}),
    Nest("trmm", {"M": 1000, "N": 1200}),
    Nest("2mm", {"NI": 800, "NJ": 900, "NK": 1100, "NL": 1200}),
    Nest("3mm", {"NI": 800, "NJ": 900, "NK": 1000, "NL": 1100, "NM": 1200}),
    Nest("atax", {"M": 1900, "N": 2100}),
    Nest("bicg", {"M": 1900, "N": 2100}),
    Nest("doitgen", {"NQ": 140, "NR": 150, "NP": 160}),
    Nest("mvt", {"N": 2000}),
    Nest("cholesky", {"N": 2000}, {"A": _dominant}),
    Nest("durbin", {"N": 2000}, {"r": _autocorrelation}),
    Nest("gramschmidt", {"M": 1000, "N": 1200}),
    Nest("lu", {"N": 2000}, {"A": _dominant}),
    Nest("ludcmp", {"N": 2000}, {"A": _dominant}),
    Nest("trisolv", {"N": 2000}, {"L": _dominant}),
    Nest("deriche", {"W": 4096, "H": 2160}, {"alpha": lambda random, shape: 0.25}),
    Nest("floyd-warshall", {"N": 2800}, {"path": _integers(1, 1000)}),
    Nest("nussinov", {"N": 2500}, {"seq": _integers(0, 4), "table": _integers(0, 1)}),
    Nest("adi", {"N": 1000, "T": 500}),
    Nest("fdtd-2d", {"NX": 1000, "NY": 1200, "T": 500}),
    Nest("heat-3d", {"N": 120, "T": 500}),
    Nest("jacobi-1d", {"N": 2000, "T": 500}),
    Nest("jacobi-2d", {"N": 1300, "T": 500}),
    Nest("seidel-2d", {"N": 2000, "T": 500}),
)
"""The kernels of PolyBench/C 4.2, at its LARGE sizes."""

OTHERS = _by_name(
    Nest("triangular-product", {"N": 1500}),
    Nest("triangular-solve", {"M": 1000, "N": 1200}, {"L": _dominant}),
    Nest("min-plus", {"N": 1000}),
    Nest("gauss-seidel", {"N": 1500, "T": 100}),
    Nest("column-recurrence", {"M": 4000, "N": 3000}),
    Nest(
        "dynamic-gemm",
        {"M": 1000, "N": 1100, "K": 900},
        shapes={"C": ("M", "N"), "A": ("M", "K"), "B": ("K", "N")},
    ),
)

NESTS = POLYBENCH | OTHERS

if __name__ == "__main__":
    print(NESTS[sys.argv[1]].text(), end="")

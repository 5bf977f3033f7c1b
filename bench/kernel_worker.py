"""One engine of ``python_kernels.py``, in its own process. Numba's need not have Lamina.

It reads pickled requests from its input, and writes pickled replies.
"""

from __future__ import annotations

import ast
import importlib
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

FOLDERS = (Path(__file__).parent, Path(__file__).parent.parent / "examples")


class _ForNumba(ast.NodeTransformer):
    """``lamina.parallel(range(...))`` becomes ``prange(...)``, and the rest stays."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) == "lamina.parallel":
            return ast.parse(f"numba.p{ast.unparse(node.args[0])}", mode="eval").body
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_decorator = ast.unparse(node) == "lamina.kernel"
        return ast.parse("numba.njit(parallel=True)", mode="eval").body if is_decorator else node


def _lamina(module: str, name: str, arguments: list[Any]) -> Callable[..., object]:
    sys.path += map(str, FOLDERS)
    return getattr(importlib.import_module(module), name)


def _numba(module: str, name: str, arguments: list[Any]) -> Callable[..., object]:
    (path,) = (x for folder in FOLDERS if (x := folder / f"{module}.py").exists())
    text = path.read_text().replace("import lamina", "import numba")
    exec(ast.unparse(_ForNumba().visit(ast.parse(text))), namespace := {})
    return namespace[name]


def _scipy(module: str, name: str, arguments: list[Any]) -> Callable[..., object]:
    from scipy.sparse import csr_array

    starts, columns, values, x, y = arguments
    matrix = csr_array((values, columns, starts), (len(y), len(x)))
    return lambda *_: matrix @ x


def _torch(module: str, name: str, arguments: list[Any]) -> Callable[..., object]:
    import torch

    q, k, v = (torch.from_numpy(x)[None, None] for x in arguments[:3])
    attend = torch.nn.functional.scaled_dot_product_attention
    return lambda *_: attend(q, k, v, is_causal=arguments[4])[0, 0].numpy()


def _graph(module: str, name: str, arguments: list[Any]) -> Callable[..., object]:
    """Lamina's own product of two inputs, for these very sizes."""
    import lamina

    a, b, c = (f"tensor<{x.shape[0]}x{x.shape[1]}xf32>" for x in arguments)
    model = lamina.compile(
        f"func.func @main(%a: {a}, %b: {b}) -> {c} {{\n%c = nn.matmul %a, %b : {c}\n"
        f"return %c : {c} }}"
    )
    return lambda a, b, c: model(a, b)


ENGINES = {"lamina": _lamina, "numba": _numba, "scipy": _scipy, "torch": _torch, "graph": _graph}


def main() -> None:
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr

    def reply(x: object) -> None:
        pickle.dump(x, replies)
        replies.flush()

    engine, module, name, inputs, written = pickle.load(requests)
    arguments = [np.array(x, x.dtype.name) if isinstance(x, np.ndarray) else x for x in inputs]
    call, start = ENGINES[engine](module, name, arguments), time.perf_counter()
    result = call(*arguments)
    reply((time.perf_counter() - start, arguments[written] if result is None else result))
    while seconds := pickle.load(requests):
        times, deadline = [], time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            np.copyto(arguments[written], inputs[written])
            start = time.perf_counter()
            call(*arguments)
            times.append(time.perf_counter() - start)
        reply(median(times))


if __name__ == "__main__":
    main()
